/* Trace files. */
#include <math.h>

#include "base/json/document.h"
#include "base/memory.h"
#include "base/text.h"
#include "planner/format/trace.h"

#define LARGEST_FLOPS 1e30

static const char *const kind_names[] = {"parameter",  "optimizer", "buffer", "input",
                                         "activation", "gradient",  "output"};
static const char *const class_names[] = {"", "conv", "matmul", "attention", "light"};
static const char *const phase_names[] = {"", "forward", "backward", "update"};

static trainrt_status read_link(const json_t *json, trace_link *link, trainrt_error *error)
{
    if (!json_is_object(json)) {
        return FAIL(error, TRAINRT_INVALID, "it is neither an object nor null");
    }
    *link = (trace_link){.present = true, .duplex = true};
    TRY(json_field_real(json, "out_bytes_per_s", JSON_REQUIRED, &link->bytes_per_s[TASK_OUT], error));
    TRY(json_field_real(json, "in_bytes_per_s", JSON_REQUIRED, &link->bytes_per_s[TASK_IN], error));
    TRY(json_field_real(json, "latency_s", JSON_OPTIONAL, &link->latency_s, error));
    TRY(json_field_real(json, "disk_read_bytes_per_s", JSON_OPTIONAL, &link->bytes_per_s[TASK_READ], error));
    TRY(json_field_real(json, "disk_write_bytes_per_s", JSON_OPTIONAL, &link->bytes_per_s[TASK_WRITE],
                        error));
    TRY(json_field_real(json, "compute_seconds_per_byte", JSON_OPTIONAL, &link->compute_seconds_per_byte,
                        error));
    TRY(json_field_flag(json, "host_is_disk", &link->host_is_disk, error));
    return json_field_flag(json, "duplex", &link->duplex, error);
}

static trainrt_status read_tensor(const json_t *record, void *trace, trainrt_error *error)
{
    trace_tensor tensor = {0};
    const char *name = "";
    int32_t kind = 0;
    TRY(json_field_text(record, "name", JSON_OPTIONAL, &name, error));
    TRY(json_field_whole(record, "bytes", JSON_REQUIRED, &tensor.bytes, error));
    TRY(json_field_choice(record, "kind", kind_names, COUNT_OF(kind_names), &kind, error));
    TRY(json_field_flag(record, "constant", &tensor.constant, error));
    TRY(json_field_flag(record, "in_file", &tensor.in_file, error));
    tensor.name = (char *)name;
    tensor.kind = (trainrt_kind)kind;
    return trace_add_tensor(trace, &tensor, error);
}

static trainrt_status read_tensor_list(const json_t *record, const char *key, tensor_list *list,
                                       trainrt_error *error)
{
    const json_t *json = NULL;
    TRY(json_field_list(record, key, JSON_OPTIONAL, &json, error));
    list->count = (int32_t)json_array_size(json);
    list->ids = NEW_ARRAY(int32_t, list->count);
    if (!list->ids) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < list->count; i++) {
        TRY(json_value_index(json_array_get(json, (size_t)i), key, &list->ids[i], error));
    }
    return TRAINRT_OK;
}

static trainrt_status read_inplace(const json_t *record, trace_op *op, trainrt_error *error)
{
    const json_t *json = NULL;
    TRY(json_field_list(record, "inplace", JSON_OPTIONAL, &json, error));
    op->inplace_count = (int32_t)json_array_size(json);
    op->inplace = NEW_ARRAY(inplace_pair, op->inplace_count);
    if (!op->inplace) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < op->inplace_count; i++) {
        const json_t *pair = json_array_get(json, (size_t)i);
        if (json_array_size(pair) != 2) {
            return FAIL(error, TRAINRT_INVALID, "\"inplace\" needs pairs of the form [written, read]");
        }
        TRY(json_value_index(json_array_get(pair, 0), "inplace", &op->inplace[i].written, error));
        TRY(json_value_index(json_array_get(pair, 1), "inplace", &op->inplace[i].read, error));
    }
    return TRAINRT_OK;
}

/* Labels are only hints, so one that is not known counts as none. */
static int32_t read_label(const json_t *record, const char *key, const char *const *names, int32_t name_count)
{
    int32_t label = 0;
    return json_field_choice(record, key, names, name_count, &label, NULL) == TRAINRT_OK ? label : 0;
}

/* The op's texts belong to `record`, and its lists to the caller. */
static trainrt_status read_op_fields(const json_t *record, trace_op *op, trainrt_error *error)
{
    const char *name = "";
    bool replayable = true;
    TRY(json_field_text(record, "name", JSON_OPTIONAL, &name, error));
    TRY(json_field_real(record, "seconds", JSON_REQUIRED, &op->seconds, error));
    TRY(json_field_whole(record, "workspace", JSON_OPTIONAL, &op->workspace_bytes, error));
    TRY(json_field_flag(record, "replayable", &replayable, error));
    op->name = (char *)name;
    op->layer = (char *)json_string_value(json_object_get(record, "layer"));
    op->flops = fmin(fmax(json_number_value(json_object_get(record, "flops")), 0), LARGEST_FLOPS);
    op->once = !replayable;
    op->op_class = (trace_class)read_label(record, "class", class_names, COUNT_OF(class_names));
    op->phase = (trace_phase)read_label(record, "phase", phase_names, COUNT_OF(phase_names));
    TRY(read_tensor_list(record, "reads", &op->reads, error));
    TRY(read_tensor_list(record, "writes", &op->writes, error));
    TRY(read_tensor_list(record, "updates", &op->updates, error));
    return read_inplace(record, op, error);
}

typedef struct {
    trainrt_trace *trace;
    int64_t operand_count;
} op_list;

static trainrt_status read_op(const json_t *record, void *target, trainrt_error *error)
{
    op_list *ops = target;
    trace_op op = {0};
    trainrt_status status = read_op_fields(record, &op, error);
    status = status == TRAINRT_OK ? trace_count_operands(&op, &ops->operand_count, error) : status;
    status = status == TRAINRT_OK ? trace_add_op(ops->trace, &op, error) : status;
    memory_free(op.reads.ids);
    memory_free(op.writes.ids);
    memory_free(op.updates.ids);
    memory_free(op.inplace);
    return status;
}

static trainrt_status read_head(const json_t *head, void *target, trainrt_error *error)
{
    trainrt_trace *trace = target;
    const char *name = "";
    TRY(json_field_text(head, "name", JSON_OPTIONAL, &name, error));
    TRY(json_field_whole(head, "alignment", JSON_OPTIONAL, &trace->alignment, error));
    const json_t *link = json_object_get(head, "link");
    if (link && !json_is_null(link) && read_link(link, &trace->link, error) != TRAINRT_OK) {
        error_add_context(error, "link");
        return TRAINRT_INVALID;
    }
    memory_free(trace->name);
    trace->name = text_duplicate(name);
    return trace->name ? trace_validate(trace, error) : FAIL_OUT_OF_MEMORY(error);
}

trainrt_status trace_load(const char *path, trainrt_trace **trace, trainrt_error *error)
{
    TRY(trace_create("", DEFAULT_TRACE_ALIGNMENT, trace, error));
    op_list ops = {*trace, 0};
    const json_list_reader lists[] = {{"tensors", read_tensor, *trace, .need = JSON_REQUIRED},
                                      {"ops", read_op, &ops, .need = JSON_REQUIRED}};
    trainrt_status status =
        json_document_load(path, "trainrt-trace", lists, COUNT_OF(lists), read_head, *trace, error);
    if (status != TRAINRT_OK) {
        trace_destroy(*trace);
        *trace = NULL;
    }
    return status;
}

static json_t *make_tensor(const void *source, int32_t index)
{
    const trace_tensor *tensor = &((const trainrt_trace *)source)->tensors[index];
    json_t *record = json_object_with(json_object(), "name", json_of_text(tensor->name));
    record = json_object_with(record, "bytes", json_integer(tensor->bytes));
    record = json_object_with(record, "kind", json_string(kind_names[tensor->kind]));
    record = tensor->constant ? json_object_with(record, "constant", json_true()) : record;
    return tensor->in_file ? json_object_with(record, "in_file", json_true()) : record;
}

static json_t *with_tensor_list(json_t *record, const char *key, tensor_list list)
{
    if (list.count == 0) {
        return record;
    }
    json_t *json = json_array();
    for (int32_t i = 0; i < list.count; i++) {
        json = json_array_with(json, json_integer(list.ids[i]));
    }
    return json_object_with(record, key, json);
}

static json_t *with_label(json_t *record, const char *key, const char *label)
{
    return label && label[0] ? json_object_with(record, key, json_of_text(label)) : record;
}

static json_t *make_op(const void *source, int32_t index)
{
    const trace_op *op = &((const trainrt_trace *)source)->ops[index];
    json_t *record = json_object_with(json_object(), "name", json_of_text(op->name));
    record = json_object_with(record, "seconds", json_real(op->seconds));
    record = with_tensor_list(record, "reads", op->reads);
    record = with_tensor_list(record, "writes", op->writes);
    record = with_tensor_list(record, "updates", op->updates);
    if (op->workspace_bytes) {
        record = json_object_with(record, "workspace", json_integer(op->workspace_bytes));
    }
    if (op->flops > 0) {
        record = json_object_with(record, "flops", json_real(op->flops));
    }
    if (op->inplace_count) {
        json_t *pairs = json_array();
        for (int32_t i = 0; i < op->inplace_count; i++) {
            pairs = json_array_with(pairs, json_pack("[ii]", op->inplace[i].written, op->inplace[i].read));
        }
        record = json_object_with(record, "inplace", pairs);
    }
    if (op->once) {
        record = json_object_with(record, "replayable", json_false());
    }
    record = with_label(record, "class", class_names[op->op_class]);
    record = with_label(record, "phase", phase_names[op->phase]);
    return with_label(record, "layer", op->layer);
}

static json_t *make_link(const trace_link *link)
{
    if (!link->present) {
        return json_null();
    }
    json_t *json =
        json_pack("{sf sf sf sb}", "out_bytes_per_s", link->bytes_per_s[TASK_OUT], "in_bytes_per_s",
                  link->bytes_per_s[TASK_IN], "latency_s", link->latency_s, "duplex", link->duplex);
    if (link_has_disk(link)) {
        json = json_object_with(json, "disk_read_bytes_per_s", json_real(link->bytes_per_s[TASK_READ]));
        json = json_object_with(json, "disk_write_bytes_per_s", json_real(link->bytes_per_s[TASK_WRITE]));
    }
    if (link->compute_seconds_per_byte > 0) {
        json = json_object_with(json, "compute_seconds_per_byte", json_real(link->compute_seconds_per_byte));
    }
    return link->host_is_disk ? json_object_with(json, "host_is_disk", json_true()) : json;
}

trainrt_status trace_save(const trainrt_trace *trace, const char *path, trainrt_error *error)
{
    TRY(trace_validate(trace, error));
    json_t *head = json_pack("{ss si}", "format", "trainrt-trace", "version", 1);
    head = json_object_with(head, "name", json_of_text(trace->name));
    head = json_object_with(head, "alignment", json_integer(trace->alignment));
    head = json_object_with(head, "link", make_link(&trace->link));
    json_list_writer lists[] = {{"tensors", trace->tensor_count, make_tensor},
                                {"ops", trace->op_count, make_op}};
    return json_document_save(path, head, lists, COUNT_OF(lists), trace, error);
}
