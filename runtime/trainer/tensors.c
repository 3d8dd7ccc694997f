/* A trainer's named tensors, as the public API offers them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/growable.h"
#include "base/memory.h"
#include "runtime/trainer/trainer.h"

static int compare_names(const void *left, const void *right, void *context)
{
    const step_graph *g = context;
    return strcmp(g->named[*(const int32_t *)left]->name, g->named[*(const int32_t *)right]->name);
}

trainrt_status trainer_index_names(trainrt_trainer *trainer, trainrt_error *error)
{
    step_graph *g = trainer->training.compiled.graph;
    trainer->by_name = NEW_ARRAY(int32_t, g->named_count);
    trainer->was_written = NEW_ARRAY(bool, g->named_count);
    if (trainer->by_name == NULL || trainer->was_written == NULL) {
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
    const step_graph *g = trainer->training.compiled.graph;
    for (int32_t i = 0; i < g->named_count; i++) {
        if (g->named[i]->kind == TRAINRT_INPUT && !trainer->was_written[i]) {
            return FAIL(error, TRAINRT_INVALID, "the input \"%s\" has not been written", g->named[i]->name);
        }
    }
    return TRAINRT_OK;
}

int32_t trainrt_trainer_tensor_count(const trainrt_trainer *trainer)
{
    return trainer != NULL ? trainer->training.compiled.graph->named_count : 0;
}

trainrt_status trainrt_trainer_tensor(const trainrt_trainer *trainer, int32_t index,
                                      trainrt_tensor_report *report, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    if (index < 0 || index >= trainrt_trainer_tensor_count(trainer)) {
        return FAIL(error, TRAINRT_INVALID, "the trainer has no tensor %d", index);
    }
    const named_tensor *tensor = trainer->training.compiled.graph->named[index];
    trainrt_tensor_report full = {.name = tensor->name,
                                  .kind = tensor->kind,
                                  .dtype = tensor->type.dtype,
                                  .shape = type_shape(&tensor->type),
                                  .bytes = type_bytes(&tensor->type)};
    return growable_write(report, &full, sizeof full, "trainrt_tensor_report", error);
}

static trainrt_status find_name(const trainrt_trainer *trainer, const char *name, int32_t *index,
                                trainrt_error *error)
{
    const step_graph *g = trainer->training.compiled.graph;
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
    TRY(find_name(trainer, name, &index, error));
    return trainrt_trainer_tensor(trainer, index, report, error);
}

/* What reading and writing both check. */
static trainrt_status find_range(trainrt_trainer *trainer, const char *name, int64_t offset, const void *data,
                                 int64_t bytes, int32_t *index, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    REQUIRE_ARGUMENT(name, error);
    REQUIRE_ARGUMENT(data, error);
    TRY(find_name(trainer, name, index, error));
    const tensor_type *type = &trainer->training.compiled.graph->named[*index]->type;
    if (offset < 0 || bytes < 0 || offset > type_bytes(type) - bytes ||
        (offset | bytes) % dtype_of(type->dtype)->block_bytes != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "%" PRId64 " bytes from offset %" PRId64 " are not whole elements of \"%s\", which is %s",
                    bytes, offset, name, type_format(type).text);
    }
    return trainrt_trainer_start(trainer, error);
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
    const named_tensor *tensor = trainer->training.compiled.graph->named[index];
    if (tensor->kind == TRAINRT_OUTPUT) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" is an output, which cannot be written", name);
    }
    TRY(check_ids(tensor, offset_bytes, data, bytes, error));
    trainer->was_written[index] = true;
    trainrt_error cause;
    return trainer_break_on(trainer,
                            state_write(trainer_tensors(trainer), tensor, offset_bytes, data, bytes, &cause),
                            &cause, error);
}

trainrt_status trainrt_trainer_read(trainrt_trainer *trainer, const char *name, int64_t offset_bytes,
                                    void *data, int64_t bytes, trainrt_error *error)
{
    int32_t index;
    TRY(find_range(trainer, name, offset_bytes, data, bytes, &index, error));
    const named_tensor *tensor = trainer->training.compiled.graph->named[index];
    if (tensor->kind == TRAINRT_OUTPUT) {
        if (trainer->last_run == NULL) {
            return FAIL(error, TRAINRT_INVALID, "the output \"%s\" exists only after a step or an evaluation",
                        name);
        }
        tensor = trainer->last_run->compiled.graph->named[index];
    }
    return state_read(trainer_tensors(trainer), tensor, offset_bytes, data, bytes, error);
}

trainrt_status trainrt_trainer_state_hash(trainrt_trainer *trainer, char text[TRAINRT_HASH_TEXT_BYTES],
                                          trainrt_error *error)
{
    REQUIRE_ARGUMENT(text, error);
    TRY(trainrt_trainer_start(trainer, error));
    return state_hash(trainer_tensors(trainer), trainer->training.compiled.graph, text, error);
}
