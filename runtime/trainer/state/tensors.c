/* Finds, describes, reads and writes a trainer's named tensors. */
#include "runtime/trainer/state/tensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/growable.h"
#include "base/memory.h"

static int compare_names(const void *left, const void *right, void *context)
{
    const step_graph *g = context;
    return strcmp(g->named[*(const int32_t *)left]->name, g->named[*(const int32_t *)right]->name);
}

trainrt_status trainer_index_names(trainrt_trainer *trainer, trainrt_error *error)
{
    step_graph *g = trainer->training.compiled.graph;
    trainer->by_name = NEW_ARRAY(int32_t, g->named_count);
    trainer->records = NEW_ARRAY(tensor_record, g->named_count);
    if (trainer->by_name == NULL || trainer->records == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < g->named_count; i++) {
        trainer->by_name[i] = i;
    }
    qsort_r(trainer->by_name, (size_t)g->named_count, sizeof *trainer->by_name, compare_names, g);
    for (int32_t i = 1; i < g->named_count; i++) {
        if (compare_names(&trainer->by_name[i - 1], &trainer->by_name[i], g) == 0) {
            return FAIL(error, TRAINRT_INVALID, "two tensors are named \"%s\"",
                        g->named[trainer->by_name[i]]->name);
        }
    }
    return TRAINRT_OK;
}

trainrt_status trainer_check_inputs(const trainrt_trainer *trainer, trainrt_error *error)
{
    const step_graph *g = trainer_graph(trainer);
    for (int32_t i = 0; i < g->named_count; i++) {
        if (g->named[i]->kind == TRAINRT_INPUT && !trainer->records[i].was_written) {
            return FAIL(error, TRAINRT_INVALID, "the input \"%s\" has not been written", g->named[i]->name);
        }
    }
    return TRAINRT_OK;
}

int32_t trainrt_trainer_tensor_count(const trainrt_trainer *trainer)
{
    return trainer != NULL ? trainer_graph(trainer)->named_count : 0;
}

trainrt_status trainrt_trainer_tensor(const trainrt_trainer *trainer, int32_t index,
                                      trainrt_tensor_report *report, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    if (index < 0 || index >= trainrt_trainer_tensor_count(trainer)) {
        return FAIL(error, TRAINRT_INVALID, "the trainer has no tensor %d", index);
    }
    const named_tensor *tensor = trainer_graph(trainer)->named[index];
    trainrt_tensor_report full = {.name = tensor->name,
                                  .kind = tensor->kind,
                                  .dtype = tensor->type.dtype,
                                  .shape = type_shape(&tensor->type),
                                  .bytes = type_bytes(&tensor->type)};
    return growable_write(report, &full, sizeof full, "trainrt_tensor_report", error);
}

trainrt_status tensors_find(const trainrt_trainer *trainer, const char *name, int32_t *index,
                            trainrt_error *error)
{
    const step_graph *g = trainer_graph(trainer);
    for (int32_t low = 0, high = g->named_count; low < high;) {
        int32_t middle = (low + high) / 2;
        *index = trainer->by_name[middle];
        int order = strcmp(name, g->named[*index]->name);
        if (order == 0) {
            return TRAINRT_OK;
        }
        low = order > 0 ? middle + 1 : low;
        high = order < 0 ? middle : high;
    }
    return FAIL(error, TRAINRT_INVALID, "the trainer has no tensor named \"%s\"", name);
}

trainrt_status trainrt_trainer_find(const trainrt_trainer *trainer, const char *name,
                                    trainrt_tensor_report *report, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    REQUIRE_ARGUMENT(name, error);
    int32_t index;
    TRY(tensors_find(trainer, name, &index, error));
    return trainrt_trainer_tensor(trainer, index, report, error);
}

/* ---- Contents ---- */

trainrt_status tensors_initialize(trainrt_trainer *trainer, int32_t index, trainrt_error *error)
{
    const named_tensor *tensor = trainer_graph(trainer)->named[index];
    tensor_record *record = &trainer->records[index];
    if (record->is_initialized) {
        return TRAINRT_OK;
    }
    record->is_initialized = true;
    if (tensor->kind == TRAINRT_OUTPUT || tensor_is_in_file(tensor)) {
        return TRAINRT_OK;
    }
    trainrt_error cause;
    return trainer_break_on(
        trainer,
        state_initialize(trainer_tensors(trainer), tensor, record->leading_bytes, trainer->seed, &cause),
        &cause, error);
}

trainrt_status tensors_write(trainrt_trainer *trainer, int32_t index, int64_t offset, const void *data,
                             int64_t bytes, trainrt_error *error)
{
    const named_tensor *tensor = trainer_graph(trainer)->named[index];
    tensor_record *record = &trainer->records[index];
    TRY(offset > record->leading_bytes ? tensors_initialize(trainer, index, error) : TRAINRT_OK);
    record->leading_bytes = size_max(record->leading_bytes, offset + bytes);
    record->is_initialized |= record->leading_bytes == type_bytes(&tensor->type);
    record->was_written = true;
    record->is_in_base = false;
    record->has_checksum = false;
    trainrt_error cause;
    return trainer_break_on(
        trainer, state_write(trainer_tensors(trainer), tensor, offset, data, bytes, &cause), &cause, error);
}

trainrt_status tensors_visit(trainrt_trainer *trainer, int32_t index, state_visitor *visitor, void *context,
                             trainrt_error *error)
{
    TRY(tensors_initialize(trainer, index, error));
    return state_visit(trainer_tensors(trainer), trainer_graph(trainer)->named[index], visitor, context,
                       error);
}

/* ---- The public calls ---- */

/* What reading and writing both check. */
static trainrt_status find_range(trainrt_trainer *trainer, const char *name, int64_t offset, const void *data,
                                 int64_t bytes, int32_t *index, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    REQUIRE_ARGUMENT(name, error);
    REQUIRE_ARGUMENT(data, error);
    TRY(tensors_find(trainer, name, index, error));
    const tensor_type *type = &trainer_graph(trainer)->named[*index]->type;
    const dtype_traits *traits = dtype_of(type->dtype);
    int64_t unit_bytes = traits->block_elements == 1 ? traits->block_bytes : 1;
    if (offset < 0 || bytes < 0 || offset > type_bytes(type) - bytes || (offset | bytes) % unit_bytes != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "%" PRId64 " bytes from offset %" PRId64 " are not whole elements of \"%s\", which is %s",
                    bytes, offset, name, type_format(type).text);
    }
    TRY(trainer_open(trainer, error));
    trainrt_kind kind = trainer_graph(trainer)->named[*index]->kind;
    return kind == TRAINRT_INPUT || kind == TRAINRT_OUTPUT ? TRAINRT_OK
                                                           : trainer_finish_update(trainer, error);
}

static trainrt_status check_ids(const named_tensor *tensor, int64_t offset, const char *data, int64_t bytes,
                                trainrt_error *error)
{
    int32_t id;
    for (int64_t at = 0; tensor->type.dtype == TRAINRT_I32 && at < bytes; at += (int64_t)sizeof id) {
        memcpy(&id, data + at, sizeof id);
        if (id >= tensor->id_limit || (id < 0 && tensor->is_looked_up)) {
            return FAIL(error, TRAINRT_INVALID, "element %" PRId64 " of \"%s\" is %d, outside 0 to %" PRId64,
                        (offset + at) / (int64_t)sizeof id, tensor->name, id, tensor->id_limit - 1);
        }
    }
    return TRAINRT_OK;
}

trainrt_status trainrt_trainer_write(trainrt_trainer *trainer, const char *name, int64_t offset_bytes,
                                     const void *data, int64_t bytes, trainrt_error *error)
{
    int32_t index;
    TRY(find_range(trainer, name, offset_bytes, data, bytes, &index, error));
    const named_tensor *tensor = trainer_graph(trainer)->named[index];
    if (tensor->kind == TRAINRT_OUTPUT) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" is an output, which cannot be written", name);
    }
    if (tensor_is_in_file(tensor)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" is read in place from a file, and cannot be written",
                    name);
    }
    TRY(check_ids(tensor, offset_bytes, data, bytes, error));
    return tensors_write(trainer, index, offset_bytes, data, bytes, error);
}

trainrt_status trainrt_trainer_read(trainrt_trainer *trainer, const char *name, int64_t offset_bytes,
                                    void *data, int64_t bytes, trainrt_error *error)
{
    int32_t index;
    TRY(find_range(trainer, name, offset_bytes, data, bytes, &index, error));
    const named_tensor *tensor = trainer_graph(trainer)->named[index];
    if (tensor->kind == TRAINRT_OUTPUT) {
        if (trainer->last_run == NULL) {
            return FAIL(error, TRAINRT_INVALID, "the output \"%s\" exists only after a step or an evaluation",
                        name);
        }
        tensor = trainer->last_run->compiled.graph->named[index];
    }
    TRY(tensors_initialize(trainer, index, error));
    return state_read(trainer_tensors(trainer), tensor, offset_bytes, data, bytes, error);
}
