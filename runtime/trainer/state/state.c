/* Reads, writes and initializes logical tensors. */
#include "runtime/trainer/state/state.h"

#include <string.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/nf4.h"
#include "runtime/trainer/state/initializers.h"

/* So many elements fit in a piece, whatever their dtype. */
#define DRAWN_ELEMENTS (STATE_PIECE_BYTES / (int64_t)sizeof(double))
/* A small tensor's piece is rounded up to this, which holds a whole block of any dtype. */
#define PIECE_MULTIPLE_BYTES 4096

stored_runs state_slice_runs(const named_tensor *tensor, const tensor_slice *slice)
{
    return dtype_slice_runs(tensor->type.dtype, type_elements(&tensor->type), slice->first, slice->elements);
}

static trainrt_status transfer(tensor_access access, const named_tensor *tensor, bool writing, int64_t offset,
                               char *data, int64_t bytes, trainrt_error *error)
{
    for (int32_t i = 0; i < tensor->slices.count; i++) {
        const tensor_slice *slice = &tensor->slices.items[i];
        tensor_location location = access.locations[slice->tensor];
        stored_runs runs = state_slice_runs(tensor, slice);
        for (const slice_run *run = runs.items; run < runs.items + runs.count; run++) {
            int64_t begin = size_max(offset, run->whole_offset);
            int64_t length = size_min(offset + bytes, run->whole_offset + run->bytes) - begin;
            int64_t slice_offset = run->slice_offset + (begin - run->whole_offset);
            if (length > 0 && writing) {
                TRY(location_write(access.target, location, slice_offset, data + (begin - offset), length,
                                   error));
            } else if (length > 0) {
                TRY(location_read(access.target, location, slice_offset, data + (begin - offset), length,
                                  error));
            }
        }
    }
    return TRAINRT_OK;
}

trainrt_status state_write(tensor_access access, const named_tensor *tensor, int64_t offset, const void *data,
                           int64_t bytes, trainrt_error *error)
{
    return transfer(access, tensor, true, offset, (char *)data, bytes, error);
}

trainrt_status state_read(tensor_access access, const named_tensor *tensor, int64_t offset, void *data,
                          int64_t bytes, trainrt_error *error)
{
    return transfer(access, tensor, false, offset, data, bytes, error);
}

/* Initializers draw floats, which are then rounded to the stored dtype. A dtype that cannot hold them, such
 * as that of token ids, starts as zeros. `stored` is laid out as a slice with these elements would be. */
static void draw_piece(const named_tensor *tensor, uint64_t key, const tensor_slice *piece, float *values,
                       char *stored)
{
    trainrt_dtype dtype = tensor->type.dtype;
    if (dtype != TRAINRT_NF4 && dtype_of(dtype)->from_f32 == NULL) {
        memset(stored, 0, (size_t)dtype_storage_bytes(dtype, piece->elements));
        return;
    }
    initializer_draw(&tensor->state, key, piece->first, piece->elements, values);
    if (dtype == TRAINRT_NF4) {
        nf4_quantize(values, piece->elements, (uint8_t *)stored,
                     (float *)nf4_scales(stored, piece->elements));
    } else {
        dtype_of(dtype)->from_f32(values, stored, piece->elements);
    }
}

/* Writes what a piece has of the tensor's bytes from `offset` on. */
static trainrt_status write_piece(tensor_access access, const named_tensor *tensor, const tensor_slice *piece,
                                  int64_t offset, const char *stored, trainrt_error *error)
{
    stored_runs runs = state_slice_runs(tensor, piece);
    for (const slice_run *run = runs.items; run < runs.items + runs.count; run++) {
        int64_t skipped = size_min(size_max(offset - run->whole_offset, 0), run->bytes);
        TRY(state_write(access, tensor, run->whole_offset + skipped, stored + run->slice_offset + skipped,
                        run->bytes - skipped, error));
    }
    return TRAINRT_OK;
}

trainrt_status state_initialize(tensor_access access, const named_tensor *tensor, int64_t offset,
                                uint64_t seed, trainrt_error *error)
{
    uint64_t key = XXH3_64bits_withSeed(tensor->name, strlen(tensor->name), seed);
    int64_t elements = type_elements(&tensor->type);
    int64_t piece_bytes =
        size_min(size_round_up(elements * (int64_t)sizeof(double), PIECE_MULTIPLE_BYTES), STATE_PIECE_BYTES);
    char *stored = memory_allocate_aligned((size_t)(2 * piece_bytes), (size_t)access.target->facts.alignment);
    trainrt_status status = stored == NULL ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
    for (int64_t first = 0; first < elements && status == TRAINRT_OK; first += DRAWN_ELEMENTS) {
        tensor_slice piece = {NO_TENSOR, first, size_min(elements - first, DRAWN_ELEMENTS)};
        draw_piece(tensor, key, &piece, (float *)(stored + piece_bytes), stored);
        status = write_piece(access, tensor, &piece, offset, stored, error);
    }
    memory_free(stored);
    return status;
}

trainrt_status state_visit(tensor_access access, const named_tensor *tensor, state_visitor *visitor,
                           void *context, trainrt_error *error)
{
    int64_t total_bytes = type_bytes(&tensor->type);
    char *piece = memory_allocate_aligned((size_t)size_min(total_bytes, STATE_PIECE_BYTES),
                                          (size_t)access.target->facts.alignment);
    trainrt_status status = piece == NULL ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
    for (int64_t offset = 0; offset < total_bytes && status == TRAINRT_OK; offset += STATE_PIECE_BYTES) {
        int64_t bytes = size_min(total_bytes - offset, STATE_PIECE_BYTES);
        status = state_read(access, tensor, offset, piece, bytes, error);
        if (status == TRAINRT_OK) {
            status = visitor(offset, piece, bytes, context, error);
        }
    }
    memory_free(piece);
    return status;
}
