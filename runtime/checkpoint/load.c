/* Loads a checkpoint into a trainer. A first reading verifies the file and changes nothing, and a second one
 * copies it. */
#include <inttypes.h>

#include "base/dtype.h"
#include "base/text.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/container.h"
#include "runtime/checkpoint/index.h"

enum { COMPARED_ELEMENTS = 1024 };

/* One of the trainer's tensors, with the file's entry for it. */
typedef struct {
    int32_t index; /* among the named tensors */
    const named_tensor *tensor;
    index_entry entry;
    bool is_present; /* the trainer has its values already */
} matched_tensor;

typedef struct {
    trainrt_trainer *trainer;
    const char *path;
    checkpoint_reader *reader;
    state_order order;
    matched_tensor *matches; /* one for each item of the order */
    char *piece;
    matched_tensor *compared; /* whose data is being read beside the trainer's */
    bool has_other_base;
} loader;

/* ---- Matching the index ---- */

static bool is_same_tensor(const index_entry *a, const index_entry *b)
{
    return a->kind == b->kind && text_equal(a->name, b->name) && a->type.rank == b->type.rank &&
           memcmp(a->type.dims, b->type.dims, (size_t)a->type.rank * sizeof *a->type.dims) == 0;
}

static trainrt_status fail_as_other_model(const loader *self, const index_entry *theirs,
                                          const index_entry *ours, trainrt_error *error)
{
    return FAIL(error, TRAINRT_INVALID,
                "the checkpoint %s is of another model or optimizer: it has %s where the trainer has %s",
                self->path, index_describe(theirs).text, index_describe(ours).text);
}

/* Parses the entry at `*offset` and moves past it. After the last one, `*found` is NULL. */
static trainrt_status next_entry(const loader *self, int64_t *offset, index_entry *entry,
                                 const index_entry **found, trainrt_error *error)
{
    const checkpoint_contents *file = checkpoint_reader_contents(self->reader);
    *found = *offset < file->index_bytes ? entry : NULL;
    if (*found == NULL) {
        return TRAINRT_OK;
    }
    const char *text = file->index + *offset;
    *offset += (int64_t)strlen(text) + 1;
    return index_parse(text, file->version, entry)
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID,
                      "the checkpoint %s has an entry that this release of trainrt cannot read: %.200s",
                      self->path, text);
}

/* Version 1 holds frozen weights as f32, whatever their files did. They can be compared all the same. */
static trainrt_status check_dtype(const loader *self, const matched_tensor *match, trainrt_error *error)
{
    trainrt_dtype ours = match->tensor->type.dtype;
    bool was_widened = checkpoint_reader_contents(self->reader)->version == 1 &&
                       tensors_is_frozen(self->trainer, match->index) && dtype_of(ours)->to_f32 != NULL;
    return match->entry.type.dtype == ours || was_widened
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID,
                      "the checkpoint %s has %s in %s, where the trainer has it in %s", self->path,
                      match->tensor->name, dtype_name(match->entry.type.dtype), dtype_name(ours));
}

static int64_t data_bytes_of(const matched_tensor *match)
{
    return match->entry.is_in_base ? 0 : type_bytes(&match->entry.type);
}

static trainrt_status match_index(loader *self, trainrt_error *error)
{
    int64_t offset = 0;
    int64_t data_bytes = 0;
    const index_entry *theirs;
    for (int32_t i = 0; i < self->order.count; i++) {
        matched_tensor *match = &self->matches[i];
        match->index = self->order.items[i];
        match->tensor = trainer_graph(self->trainer)->named[match->index];
        index_entry ours = index_entry_of(match->tensor);
        TRY(next_entry(self, &offset, &match->entry, &theirs, error));
        if (theirs == NULL || !is_same_tensor(theirs, &ours)) {
            return fail_as_other_model(self, theirs, &ours, error);
        }
        TRY(check_dtype(self, match, error));
        data_bytes += data_bytes_of(match);
    }
    index_entry extra;
    TRY(next_entry(self, &offset, &extra, &theirs, error));
    if (theirs != NULL && !(self->trainer->evaluates_only && theirs->kind == TRAINRT_OPTIMIZER)) {
        return fail_as_other_model(self, theirs, NULL, error);
    }
    int64_t file_data_bytes = checkpoint_reader_contents(self->reader)->data_bytes;
    if (theirs != NULL ? file_data_bytes < data_bytes : file_data_bytes != data_bytes) {
        return FAIL(error, TRAINRT_INVALID, "the checkpoint %s is damaged: its data does not suit its index",
                    self->path);
    }
    return TRAINRT_OK;
}

/* ---- Verifying ---- */

/* Whether the file's data can replace the trainer's. If not, the two must be equal. */
static bool can_be_copied(const matched_tensor *match)
{
    return !match->entry.is_in_base && !tensor_is_in_file(match->tensor) &&
           match->entry.type.dtype == match->tensor->type.dtype;
}

static trainrt_status pass_over(const loader *self, const matched_tensor *match, trainrt_error *error)
{
    for (int64_t left = data_bytes_of(match); left > 0; left -= CHECKPOINT_PIECE_BYTES) {
        TRY(checkpoint_reader_read(self->reader, self->piece, size_min(left, CHECKPOINT_PIECE_BYTES), error));
    }
    return TRAINRT_OK;
}

static bool widens_to(trainrt_dtype dtype, const char *stored, const char *wide, int64_t elements)
{
    float values[COMPARED_ELEMENTS];
    for (int64_t first = 0; first < elements; first += COMPARED_ELEMENTS) {
        int64_t count = size_min(elements - first, COMPARED_ELEMENTS);
        dtype_of(dtype)->to_f32(stored + dtype_storage_bytes(dtype, first), values, count);
        if (memcmp(wide + first * (int64_t)sizeof *values, (char *)values, (size_t)count * sizeof *values) !=
            0) {
            return false;
        }
    }
    return true;
}

/* Reads the file's data for a piece of the trainer's tensor. It is in the same dtype, or else in f32. */
static trainrt_status compare_piece(int64_t offset, const void *piece, int64_t bytes, void *context,
                                    trainrt_error *error)
{
    (void)offset;
    const loader *self = context;
    matched_tensor *match = self->compared;
    trainrt_dtype ours = match->tensor->type.dtype;
    bool is_widened = match->entry.type.dtype != ours;
    int64_t growth = is_widened ? (int64_t)sizeof(float) / dtype_of(ours)->block_bytes : 1;
    for (int64_t done = 0; done < bytes; done += CHECKPOINT_PIECE_BYTES / growth) {
        int64_t our_bytes = size_min(bytes - done, CHECKPOINT_PIECE_BYTES / growth);
        const char *stored = (const char *)piece + done;
        TRY(checkpoint_reader_read(self->reader, self->piece, our_bytes * growth, error));
        match->is_present &=
            is_widened ? widens_to(ours, stored, self->piece, dtype_stored_elements(ours, our_bytes))
                       : memcmp(stored, self->piece, (size_t)our_bytes) == 0;
    }
    return TRAINRT_OK;
}

/* A tensor of the trainer's base is compared even if it could be copied, so that it can stay in the base. */
static trainrt_status verify_data(loader *self, trainrt_error *error)
{
    for (int32_t i = 0; i < self->order.count; i++) {
        matched_tensor *match = &self->matches[i];
        if (match->entry.is_in_base ||
            (can_be_copied(match) && !self->trainer->records[match->index].is_in_base)) {
            TRY(pass_over(self, match, error));
        } else {
            match->is_present = true;
            self->compared = match;
            TRY(tensors_visit(self->trainer, match->index, compare_piece, self, error));
        }
    }
    return checkpoint_reader_verify(self->reader, self->piece, error);
}

/* This follows verify_data, so that damage to the file is not blamed on the base. */
static trainrt_status verify_base(loader *self, trainrt_error *error)
{
    for (int32_t i = 0; i < self->order.count; i++) {
        matched_tensor *match = &self->matches[i];
        if (match->entry.is_in_base) {
            uint64_t checksum;
            TRY(tensors_checksum(self->trainer, match->index, &checksum, error));
            match->is_present = checksum == match->entry.checksum;
        }
        if (!match->is_present && !can_be_copied(match)) {
            self->has_other_base = true;
            return FAIL(
                error, TRAINRT_INVALID,
                "the checkpoint %s was trained on another base: the frozen weight %s had other values",
                self->path, match->tensor->name);
        }
    }
    return TRAINRT_OK;
}

/* ---- Copying ---- */

static trainrt_status copy_tensor(const loader *self, const matched_tensor *match, trainrt_error *error)
{
    int64_t total_bytes = data_bytes_of(match);
    for (int64_t offset = 0; offset < total_bytes; offset += CHECKPOINT_PIECE_BYTES) {
        int64_t bytes = size_min(total_bytes - offset, CHECKPOINT_PIECE_BYTES);
        TRY(checkpoint_reader_read(self->reader, self->piece, bytes, error));
        TRY(tensors_write(self->trainer, match->index, offset, self->piece, bytes, error));
    }
    return TRAINRT_OK;
}

/* The file is verified once more, since it may have changed after the first reading. */
static trainrt_status copy_in(const loader *self, trainrt_error *error)
{
    for (int32_t i = 0; i < self->order.count; i++) {
        const matched_tensor *match = &self->matches[i];
        TRY(match->is_present ? pass_over(self, match, error) : copy_tensor(self, match, error));
        trainer_tell_progress(self->trainer, "load", i + 1, self->order.count);
    }
    TRY(checkpoint_reader_verify(self->reader, self->piece, error));
    self->trainer->steps = checkpoint_reader_contents(self->reader)->steps;
    self->trainer->last_run = NULL;
    return TRAINRT_OK;
}

static trainrt_status load(loader *self, trainrt_error *error)
{
    trainrt_trainer *trainer = self->trainer;
    TRY(checkpoint_reader_create(self->path, &self->reader, error));
    TRY(index_order_state(trainer, &self->order, error));
    self->matches = NEW_ARRAY(matched_tensor, self->order.count);
    self->piece = memory_allocate_aligned(CHECKPOINT_PIECE_BYTES, (size_t)trainer->device->facts.alignment);
    if (self->matches == NULL || self->piece == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    TRY(match_index(self, error));
    TRY(trainer_open(trainer, error));
    TRY(trainer_finish_update(trainer, error));
    TRY(verify_data(self, error));
    TRY(verify_base(self, error));
    trainrt_error cause;
    trainrt_status status = copy_in(self, &cause);
    if (status == TRAINRT_INVALID) {
        status =
            FAIL(&cause, TRAINRT_IO_ERROR, "the checkpoint %s changed while it was being loaded", self->path);
    }
    return trainer_break_on(trainer, status, &cause, error);
}

trainrt_status checkpoint_load(trainrt_trainer *trainer, const char *path, bool *has_other_base,
                               trainrt_error *error)
{
    loader self = {.trainer = trainer, .path = path};
    trainrt_status status = load(&self, error);
    *has_other_base = self.has_other_base;
    checkpoint_reader_destroy(self.reader);
    memory_free(self.order.items);
    memory_free(self.matches);
    memory_free(self.piece);
    return status;
}

trainrt_status trainrt_trainer_load(trainrt_trainer *trainer, const char *path, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    REQUIRE_ARGUMENT(path, error);
    bool has_other_base;
    return checkpoint_load(trainer, path, &has_other_base, error);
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
