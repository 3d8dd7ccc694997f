/* Saves a trainer's state as a checkpoint, and loads it again. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/trainer/checkpoint_file.h"
#include "runtime/trainer/trainer.h"

/* The file's order. The optimizer comes last, so a trainer that has none needs only the start of the data. */
static const struct {
    trainrt_kind kind;
    const char *label;
} GROUPS[] = {{TRAINRT_PARAMETER, "parameter"}, {TRAINRT_BUFFER, "buffer"}, {TRAINRT_OPTIMIZER, "optimizer"}};

/* A trainer's state in the file's order, and what is needed to stream it. */
typedef struct {
    trainrt_trainer *trainer;
    const named_tensor **tensors;
    int32_t count;
    char *index;
    int32_t index_bytes;
    int32_t index_capacity;
    int64_t data_bytes;
    char *piece;
} state_list;

/* A tensor's entry in the index is such as "parameter 768x3072 h.0.mlp.c_proj.weight". The data holds its
 * stored bytes, and version 1 of the file does not name their dtype. */
static trainrt_status list_tensor(state_list *list, const char *label, const named_tensor *tensor,
                                  trainrt_error *error)
{
    char head[32 * (TRAINRT_MAX_RANK + 1)] = "";
    text_append(head, sizeof head, "%s", label);
    for (int32_t axis = 0; axis < tensor->type.rank; axis++) {
        text_append(head, sizeof head, "%c%" PRId64, axis == 0 ? ' ' : 'x', tensor->type.dims[axis]);
    }
    size_t bytes = strlen(head) + 1 + strlen(tensor->name) + 1;
    if (!RESERVE(list->index, list->index_capacity, list->index_bytes + (int64_t)bytes)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    snprintf(list->index + list->index_bytes, bytes, "%s %s", head, tensor->name);
    list->index_bytes += (int32_t)bytes;
    list->data_bytes += type_bytes(&tensor->type);
    list->tensors[list->count++] = tensor;
    return TRAINRT_OK;
}

static trainrt_status list_state(state_list *list, trainrt_error *error)
{
    const trainrt_trainer *trainer = list->trainer;
    const step_graph *g = trainer->training.compiled.graph;
    if (trainer->micro_batches.count > 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "a checkpoint cannot be saved or loaded between trainrt_trainer_accumulate and the step");
    }
    list->tensors = NEW_ARRAY(const named_tensor *, g->named_count);
    list->piece = memory_allocate_aligned(CHECKPOINT_PIECE_BYTES, (size_t)trainer->device->facts.alignment);
    if (list->tensors == NULL || list->piece == NULL || !RESERVE(list->index, list->index_capacity, 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (size_t group = 0; group < COUNT_OF(GROUPS); group++) {
        for (int32_t i = 0; i < g->named_count; i++) {
            const named_tensor *tensor = g->named[trainer->by_name[i]];
            if (tensor->kind == GROUPS[group].kind) {
                TRY(list_tensor(list, GROUPS[group].label, tensor, error));
            }
        }
    }
    return TRAINRT_OK;
}

static void release_list(state_list *list)
{
    memory_free(list->tensors);
    memory_free(list->index);
    memory_free(list->piece);
}

/* `stored` holds whole blocks of the dtype. One that does not convert to floats has only finite values. */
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

static trainrt_status save_tensor(const state_list *list, const named_tensor *tensor, bool requires_finite,
                                  checkpoint_writer *writer, trainrt_error *error)
{
    trainrt_dtype dtype = tensor->type.dtype;
    int64_t total_bytes = type_bytes(&tensor->type);
    int64_t piece_bytes = dtype_storage_bytes(dtype, dtype_stored_elements(dtype, CHECKPOINT_PIECE_BYTES));
    for (int64_t offset = 0; offset < total_bytes; offset += piece_bytes) {
        int64_t bytes = size_min(total_bytes - offset, piece_bytes);
        TRY(state_read(trainer_tensors(list->trainer), tensor, offset, list->piece, bytes, error));
        if (requires_finite && !are_finite(dtype, list->piece, bytes)) {
            return FAIL(error, TRAINRT_INVALID, "%s is not finite after step %" PRId64, tensor->name,
                        list->trainer->steps);
        }
        TRY(checkpoint_writer_append(writer, list->piece, bytes, error));
    }
    return TRAINRT_OK;
}

static trainrt_status save(state_list *list, const char *path, const trainrt_save_options *options,
                           checkpoint_writer **writer, trainrt_error *error)
{
    TRY(trainrt_trainer_start(list->trainer, error));
    TRY(list_state(list, error));
    checkpoint_contents contents = {.steps = list->trainer->steps,
                                    .note = options->note != NULL ? options->note : "",
                                    .index = list->index,
                                    .index_bytes = list->index_bytes,
                                    .data_bytes = list->data_bytes};
    TRY(checkpoint_writer_create(path, &contents, writer, error));
    for (int32_t i = 0; i < list->count; i++) {
        TRY(save_tensor(list, list->tensors[i], options->requires_finite != 0, *writer, error));
        trainer_tell_progress(list->trainer, "save", i + 1, list->count);
    }
    return checkpoint_writer_commit(*writer, error);
}

trainrt_status trainrt_trainer_save(trainrt_trainer *trainer, const char *path,
                                    const trainrt_save_options *options, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    REQUIRE_ARGUMENT(path, error);
    trainrt_save_options full;
    TRY(growable_read(options, &full, sizeof full, "trainrt_save_options", error));
    state_list list = {.trainer = trainer};
    checkpoint_writer *writer = NULL;
    trainrt_status status = save(&list, path, &full, &writer, error);
    checkpoint_writer_destroy(writer);
    release_list(&list);
    return status;
}

static trainrt_status compare_indices(const state_list *list, const checkpoint_contents *file,
                                      const char *path, trainrt_error *error)
{
    int64_t at = 0;
    while (at < list->index_bytes && at < file->index_bytes &&
           text_equal(list->index + at, file->index + at)) {
        at += (int64_t)strlen(list->index + at) + 1;
    }
    const char *ours = at < list->index_bytes ? list->index + at : NULL;
    const char *theirs = at < file->index_bytes ? file->index + at : NULL;
    const char *last_label = GROUPS[COUNT_OF(GROUPS) - 1].label;
    bool skips_rest = list->trainer->evaluates_only && theirs != NULL &&
                      strncmp(theirs, last_label, strlen(last_label)) == 0;
    if (ours != NULL || (theirs != NULL && !skips_rest)) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the checkpoint %s is of another model or optimizer: it has %.200s where the trainer has %.200s",
            path, theirs != NULL ? theirs : "nothing", ours != NULL ? ours : "nothing");
    }
    if (skips_rest ? file->data_bytes < list->data_bytes : file->data_bytes != list->data_bytes) {
        return FAIL(error, TRAINRT_INVALID, "the checkpoint %s is damaged: its data does not suit its index",
                    path);
    }
    return TRAINRT_OK;
}

/* The file is verified once more, since it may have changed after the first reading. */
static trainrt_status copy_in(const state_list *list, checkpoint_reader *reader, trainrt_error *error)
{
    for (int32_t i = 0; i < list->count; i++) {
        int64_t total_bytes = type_bytes(&list->tensors[i]->type);
        for (int64_t offset = 0; offset < total_bytes; offset += CHECKPOINT_PIECE_BYTES) {
            int64_t bytes = size_min(total_bytes - offset, CHECKPOINT_PIECE_BYTES);
            TRY(checkpoint_reader_read(reader, list->piece, bytes, error));
            TRY(state_write(trainer_tensors(list->trainer), list->tensors[i], offset, list->piece, bytes,
                            error));
        }
        trainer_tell_progress(list->trainer, "load", i + 1, list->count);
    }
    TRY(checkpoint_reader_verify(reader, list->piece, error));
    list->trainer->steps = checkpoint_reader_contents(reader)->steps;
    list->trainer->last_run = NULL;
    return TRAINRT_OK;
}

static trainrt_status load(state_list *list, const char *path, checkpoint_reader *reader,
                           trainrt_error *error)
{
    TRY(list_state(list, error));
    TRY(compare_indices(list, checkpoint_reader_contents(reader), path, error));
    TRY(checkpoint_reader_verify(reader, list->piece, error));
    TRY(trainrt_trainer_start(list->trainer, error));
    trainrt_error cause;
    trainrt_status status = copy_in(list, reader, &cause);
    if (status == TRAINRT_INVALID) {
        status = FAIL(&cause, TRAINRT_IO_ERROR, "the checkpoint %s changed while it was being loaded", path);
    }
    return trainer_break_on(list->trainer, status, &cause, error);
}

trainrt_status trainrt_trainer_load(trainrt_trainer *trainer, const char *path, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    REQUIRE_ARGUMENT(path, error);
    checkpoint_reader *reader;
    TRY(checkpoint_reader_create(path, &reader, error));
    state_list list = {.trainer = trainer};
    trainrt_status status = load(&list, path, reader, error);
    release_list(&list);
    checkpoint_reader_destroy(reader);
    return status;
}

trainrt_status trainrt_checkpoint_note(const char *path, char *note, int64_t capacity_bytes,
                                       trainrt_error *error)
{
    REQUIRE_ARGUMENT(path, error);
    REQUIRE_ARGUMENT(note, error);
    checkpoint_reader *reader;
    TRY(checkpoint_reader_create(path, &reader, error));
    const char *stored = checkpoint_reader_contents(reader)->note;
    int64_t bytes = (int64_t)strlen(stored) + 1;
    if (bytes <= capacity_bytes) {
        memcpy(note, stored, (size_t)bytes);
    }
    checkpoint_reader_destroy(reader);
    return bytes <= capacity_bytes
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID, "the note of %s needs room for %" PRId64 " bytes", path, bytes);
}
