/* Builds a trace from the caller's entries. Only a valid one is handed over, so no other call need check. */
#include "planner/trace_builder.h"

#include "base/error.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/text.h"

const char *const trace_class_labels[] = {
    [TRACE_CLASS_UNKNOWN] = "other",       [TRACE_CLASS_CONV] = "conv",   [TRACE_CLASS_MATMUL] = "matmul",
    [TRACE_CLASS_ATTENTION] = "attention", [TRACE_CLASS_LIGHT] = "light", NULL};
const char *const trace_phase_labels[] = {[TRACE_PHASE_UNKNOWN] = "other",
                                          [TRACE_PHASE_FORWARD] = "forward",
                                          [TRACE_PHASE_BACKWARD] = "backward",
                                          [TRACE_PHASE_UPDATE] = "update",
                                          NULL};

struct trainrt_trace_builder {
    trainrt_trace *trace; /* NULL once it is handed over */
    trainrt_error error;
};

trainrt_status trainrt_trace_builder_create(const trainrt_trace_options *options,
                                            trainrt_trace_builder **builder, trainrt_error *error)
{
    REQUIRE_ARGUMENT(builder, error);
    trainrt_trace_options given;
    TRY(growable_read(options, &given, sizeof given, "trainrt_trace_options", error));
    trainrt_trace_builder *made = NEW(trainrt_trace_builder);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = trace_create(
        given.name, given.alignment != 0 ? given.alignment : DEFAULT_TRACE_ALIGNMENT, &made->trace, error);
    if (status == TRAINRT_OK) {
        made->trace->link = (trace_link){.present = given.out_bytes_per_s != 0 || given.in_bytes_per_s != 0,
                                         .duplex = given.half_duplex == 0,
                                         .bytes_per_s[TASK_OUT] = given.out_bytes_per_s,
                                         .bytes_per_s[TASK_IN] = given.in_bytes_per_s,
                                         .bytes_per_s[TASK_READ] = given.disk_read_bytes_per_s,
                                         .bytes_per_s[TASK_WRITE] = given.disk_write_bytes_per_s,
                                         .latency_s = given.latency_seconds,
                                         .host_is_disk = given.host_is_disk != 0,
                                         .compute_seconds_per_byte = given.compute_seconds_per_byte};
        status = trace_validate(made->trace, error);
    }
    if (status != TRAINRT_OK) {
        trainrt_trace_builder_destroy(made);
        return status;
    }
    *builder = made;
    return TRAINRT_OK;
}

void trainrt_trace_builder_destroy(trainrt_trace_builder *builder)
{
    if (builder != NULL) {
        trace_destroy(builder->trace);
        memory_free(builder);
    }
}

static bool is_sound(const trainrt_trace_builder *builder)
{
    return builder != NULL && builder->error.status == TRAINRT_OK;
}

/* Ends a public call that adds the entry of this index. */
static int32_t conclude(trainrt_trace_builder *builder, trainrt_status status, const char *what,
                        int32_t index)
{
    if (status != TRAINRT_OK) {
        error_add_context(&builder->error, "%s %d", what, index);
        return -1;
    }
    return index;
}

static trainrt_status add_tensor(trainrt_trace *trace, const trainrt_tensor_entry *tensor,
                                 trainrt_error *error)
{
    REQUIRE_ARGUMENT(tensor, error);
    trainrt_tensor_entry given;
    TRY(growable_read(tensor, &given, sizeof given, "trainrt_tensor_entry", error));
    trace_tensor added = {.name = (char *)given.name,
                          .bytes = given.bytes,
                          .kind = given.kind,
                          .constant = given.constant != 0,
                          .in_file = given.in_file != 0};
    return trace_add_tensor(trace, &added, error);
}

int32_t trainrt_trace_builder_tensor(trainrt_trace_builder *builder, const trainrt_tensor_entry *tensor)
{
    if (!is_sound(builder)) {
        return -1;
    }
    int32_t index = builder->trace->tensor_count;
    return conclude(builder, add_tensor(builder->trace, tensor, &builder->error), "tensor", index);
}

static trainrt_status check_list(const char *name, const int32_t *ids, int32_t count, trainrt_error *error)
{
    if (count < 0 || count > LARGEST_OPERAND_COUNT || (count > 0 && ids == NULL)) {
        return FAIL(error, TRAINRT_INVALID, "`%s` is NULL, or its count of %d is out of range", name, count);
    }
    return TRAINRT_OK;
}

static trainrt_status find_label(const char *const *labels, const char *label, int *found,
                                 trainrt_error *error)
{
    char known[128] = "";
    for (*found = 0; labels[*found] != NULL; ++*found) {
        if (label == NULL || text_equal(label, labels[*found])) {
            return TRAINRT_OK;
        }
        text_append_item(known, sizeof known, labels[*found]);
    }
    return FAIL(error, TRAINRT_INVALID, "the label \"%s\" is none of %s", label, known);
}

_Static_assert(sizeof(inplace_pair) == 2 * sizeof(int32_t), "the caller's pairs are copied as they lie");

static trainrt_status add_op(trainrt_trace *trace, const trainrt_op_entry *op, trainrt_error *error)
{
    REQUIRE_ARGUMENT(op, error);
    trainrt_op_entry given;
    int class_index;
    int phase_index;
    TRY(growable_read(op, &given, sizeof given, "trainrt_op_entry", error));
    TRY(check_list("reads", given.reads, given.read_count, error));
    TRY(check_list("writes", given.writes, given.write_count, error));
    TRY(check_list("updates", given.updates, given.update_count, error));
    TRY(check_list("inplace", given.inplace, given.inplace_count, error));
    TRY(find_label(trace_class_labels, given.op_class, &class_index, error));
    TRY(find_label(trace_phase_labels, given.phase, &phase_index, error));
    trace_op added = {.name = (char *)given.name,
                      .layer = (char *)given.layer,
                      .seconds = given.seconds,
                      .flops = given.flops,
                      .workspace_bytes = given.workspace_bytes,
                      .reads = {(int32_t *)given.reads, given.read_count},
                      .writes = {(int32_t *)given.writes, given.write_count},
                      .updates = {(int32_t *)given.updates, given.update_count},
                      .inplace = (inplace_pair *)given.inplace,
                      .inplace_count = given.inplace_count,
                      .once = given.once != 0,
                      .op_class = (trace_class)class_index,
                      .phase = (trace_phase)phase_index};
    return trace_add_op(trace, &added, error);
}

int32_t trainrt_trace_builder_op(trainrt_trace_builder *builder, const trainrt_op_entry *op)
{
    if (!is_sound(builder)) {
        return -1;
    }
    int32_t index = builder->trace->op_count;
    return conclude(builder, add_op(builder->trace, op, &builder->error), "op", index);
}

trainrt_status trainrt_trace_builder_finish(trainrt_trace_builder *builder, trainrt_trace **trace,
                                            trainrt_error *error)
{
    REQUIRE_ARGUMENT(builder, error);
    REQUIRE_ARGUMENT(trace, error);
    if (!is_sound(builder)) {
        return FAIL(error, builder->error.status, "%s", builder->error.message);
    }
    TRY(trace_validate(builder->trace, error));
    *trace = builder->trace;
    builder->trace = NULL;
    error_set(&builder->error, TRAINRT_INVALID, "the builder has already handed over its trace");
    return TRAINRT_OK;
}
