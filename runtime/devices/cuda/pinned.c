/* Pins and unpins the pieces of a tier. */
#include "runtime/devices/cuda/pinned.h"

#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "ops/kernels/cuda/context.h"

static int64_t piece_count(const pinned_memory *memory)
{
    return memory->bytes > 0 ? size_divide_up(memory->bytes, memory->piece_bytes) : 0;
}

static int64_t bytes_of_piece(const pinned_memory *memory, int64_t index)
{
    return size_max(size_min(memory->piece_bytes, memory->bytes - index * memory->piece_bytes), 0);
}

/* Frees the list, and the pieces that `other` does not have too. */
static void free_all_but(pinned_memory *memory, const pinned_memory *other)
{
    for (int64_t index = 0; index < piece_count(memory); index++) {
        char *piece = memory->pieces[index];
        if (piece != NULL && (index >= piece_count(other) || other->pieces[index] != piece)) {
            (void)cudaFreeHost(piece);
        }
    }
    memory_free(memory->pieces);
}

static trainrt_status fill_piece(pinned_memory *resized, const pinned_memory *old, int64_t index,
                                 trainrt_error *error)
{
    int64_t bytes = bytes_of_piece(resized, index);
    int64_t old_bytes = bytes_of_piece(old, index);
    if (bytes == old_bytes) {
        resized->pieces[index] = old->pieces[index];
        return TRAINRT_OK;
    }
    void *piece;
    TRY(cuda_check(cudaHostAlloc(&piece, (size_t)bytes, cudaHostAllocDefault), "pin host memory", error));
    resized->pieces[index] = piece;
    if (old_bytes > 0) {
        memcpy(piece, old->pieces[index], (size_t)size_min(bytes, old_bytes));
    }
    return TRAINRT_OK;
}

trainrt_status pinned_resize(pinned_memory *memory, int64_t bytes, trainrt_error *error)
{
    pinned_memory resized = {.piece_bytes = memory->piece_bytes, .bytes = bytes};
    resized.pieces = NEW_ARRAY(char *, piece_count(&resized));
    if (resized.pieces == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int64_t index = 0; index < piece_count(&resized); index++) {
        trainrt_status status = fill_piece(&resized, memory, index, error);
        if (status != TRAINRT_OK) {
            error_add_context(error,
                              "swapping needs %s of pinned memory, which a lower host budget would reduce",
                              size_format(bytes).text);
            free_all_but(&resized, memory);
            return status;
        }
    }
    free_all_but(memory, &resized);
    *memory = resized;
    return TRAINRT_OK;
}

void pinned_free(pinned_memory *memory)
{
    pinned_memory empty = {.piece_bytes = memory->piece_bytes};
    free_all_but(memory, &empty);
    *memory = empty;
}

memory_span pinned_first_span(const pinned_memory *memory, int64_t at, int64_t bytes)
{
    assert(at >= 0 && bytes > 0 && at + bytes <= memory->bytes);
    int64_t within = at % memory->piece_bytes;
    return (memory_span){memory->pieces[at / memory->piece_bytes] + within,
                         size_min(bytes, memory->piece_bytes - within)};
}
