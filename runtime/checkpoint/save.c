/* Saves a trainer's state as a checkpoint. */
#include <inttypes.h>
#include <math.h>

#include "base/dtype.h"
#include "base/growable.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/container.h"
#include "runtime/checkpoint/index.h"

/* Room for an entry of the index without its name. */
#define USUAL_ENTRY_BYTES 96

typedef struct {
    trainrt_trainer *trainer;
    trainrt_save_options options;
    state_order order;
    byte_list index;
    int64_t data_bytes;
    checkpoint_writer *writer;
    const named_tensor *tensor; /* that is being written */
} saver;

/* A dtype that does not convert to floats has only finite values. */
static bool are_finite(trainrt_dtype dtype, const char *stored, int64_t bytes)
{
    float values[1024];
    const int64_t most = COUNT_OF(values);
    int64_t elements = dtype_of(dtype)->to_f32 != NULL ? dtype_stored_elements(dtype, bytes) : 0;
    for (int64_t first = 0; first < elements; first += most) {
        int64_t count = size_min(elements - first, most);
        dtype_of(dtype)->to_f32(stored + dtype_storage_bytes(dtype, first), values, count);
        for (int64_t i = 0; i < count; i++) {
            if (!isfinite(values[i])) {
                return false;
            }
        }
    }
    return true;
}

/* A quantised tensor is finite if its scales are, which follow all its codes. */
static bool is_piece_finite(const tensor_type *type, int64_t offset, const char *piece, int64_t bytes)
{
    int64_t elements = type_elements(type);
    stored_runs runs = dtype_slice_runs(type->dtype, elements, 0, elements);
    if (runs.count == 1) {
        return are_finite(type->dtype, piece, bytes);
    }
    int64_t code_bytes = size_min(size_max(runs.items[1].whole_offset - offset, 0), bytes);
    return are_finite(TRAINRT_F32, piece + code_bytes, bytes - code_bytes);
}

static trainrt_status save_piece(int64_t offset, const void *piece, int64_t bytes, void *context,
                                 trainrt_error *error)
{
    const saver *self = context;
    if (self->options.requires_finite != 0 && !is_piece_finite(&self->tensor->type, offset, piece, bytes)) {
        return FAIL(error, TRAINRT_INVALID, "%s is not finite after step %" PRId64, self->tensor->name,
                    self->trainer->steps);
    }
    return checkpoint_writer_append(self->writer, piece, bytes, error);
}

static trainrt_status list_tensor(saver *self, int32_t index, trainrt_error *error)
{
    index_entry entry = index_entry_of(trainer_graph(self->trainer)->named[index]);
    entry.is_in_base = self->trainer->records[index].is_in_base;
    if (entry.is_in_base) {
        TRY(tensors_checksum(self->trainer, index, &entry.checksum, error));
    } else {
        self->data_bytes += type_bytes(&entry.type);
    }
    return index_append(&self->index, &entry, error);
}

static trainrt_status save(saver *self, const char *path, trainrt_error *error)
{
    trainrt_trainer *trainer = self->trainer;
    TRY(trainrt_trainer_start(trainer, error));
    TRY(index_order_state(trainer, &self->order, error));
    TRY(trainer_finish_update(trainer, error));
    for (int32_t i = 0; i < self->order.count; i++) {
        TRY(list_tensor(self, self->order.items[i], error));
    }
    checkpoint_contents contents = {.version = CHECKPOINT_VERSION,
                                    .steps = trainer->steps,
                                    .note = self->options.note != NULL ? self->options.note : "",
                                    .index = span_of_list(&self->index).start,
                                    .index_bytes = self->index.count,
                                    .data_bytes = self->data_bytes};
    TRY(checkpoint_writer_create(path, &contents, &self->writer, error));
    for (int32_t i = 0; i < self->order.count; i++) {
        int32_t index = self->order.items[i];
        self->tensor = trainer_graph(trainer)->named[index];
        if (!trainer->records[index].is_in_base) {
            TRY(tensors_visit(trainer, index, save_piece, self, error));
        }
        trainer_tell_progress(trainer, "save", i + 1, self->order.count);
    }
    return checkpoint_writer_commit(self->writer, error);
}

int64_t checkpoint_estimate_bytes(const trainrt_trainer *trainer)
{
    const step_graph *g = trainer_graph(trainer);
    int64_t bytes = 0;
    for (int32_t i = 0; i < g->named_count; i++) {
        if (kind_is_state(g->named[i]->kind)) {
            bytes += USUAL_ENTRY_BYTES + (int64_t)strlen(g->named[i]->name);
            bytes += tensors_is_frozen(trainer, i) ? 0 : type_bytes(&g->named[i]->type);
        }
    }
    return bytes;
}

trainrt_status trainrt_trainer_save(trainrt_trainer *trainer, const char *path,
                                    const trainrt_save_options *options, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    REQUIRE_ARGUMENT(path, error);
    saver self = {.trainer = trainer};
    TRY(growable_read(options, &self.options, sizeof self.options, "trainrt_save_options", error));
    trainrt_status status = save(&self, path, error);
    checkpoint_writer_destroy(self.writer);
    memory_free(self.index.items);
    memory_free(self.order.items);
    return status;
}
