/* Reads, writes, initializes and hashes logical tensors. */
#include "runtime/trainer/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/size.h"
#include "runtime/trainer/initializers.h"

#define BUFFER_BYTES (2 * MIB)

static trainrt_status transfer(tensor_access access, const named_tensor *tensor, bool writing, int64_t offset,
                               char *data, int64_t bytes, trainrt_error *error)
{
    trainrt_dtype dtype = tensor->type.dtype;
    for (int32_t i = 0; i < tensor->slices.count; i++) {
        const tensor_slice *slice = &tensor->slices.items[i];
        int64_t slice_offset = dtype_storage_bytes(dtype, slice->first);
        int64_t begin = size_max(offset, slice_offset);
        int64_t length =
            size_min(offset + bytes, slice_offset + dtype_storage_bytes(dtype, slice->elements)) - begin;
        tensor_location location = access.locations[slice->tensor];
        if (length > 0 && writing) {
            TRY(location_write(access.target, location, begin - slice_offset, data + (begin - offset), length,
                               error));
        } else if (length > 0) {
            TRY(location_read(access.target, location, begin - slice_offset, data + (begin - offset), length,
                              error));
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
 * as that of token ids, starts as zeros. */
static trainrt_status initialize_tensor(tensor_access access, const named_tensor *tensor, uint64_t seed,
                                        float *buffer, trainrt_error *error)
{
    trainrt_dtype dtype = tensor->type.dtype;
    uint64_t key = XXH3_64bits_withSeed(tensor->name, strlen(tensor->name), seed);
    int64_t elements = type_elements(&tensor->type);
    int64_t most =
        size_min(BUFFER_BYTES / (int64_t)sizeof *buffer, dtype_stored_elements(dtype, BUFFER_BYTES));
    for (int64_t first = 0; first < elements; first += most) {
        int64_t count = size_min(elements - first, most);
        int64_t bytes = dtype_storage_bytes(dtype, count);
        if (dtype_of(dtype)->from_f32 != NULL) {
            initializer_draw(&tensor->state, key, first, count, buffer);
            dtype_of(dtype)->from_f32(buffer, buffer, count);
        } else {
            memset(buffer, 0, (size_t)bytes);
        }
        TRY(state_write(access, tensor, dtype_storage_bytes(dtype, first), buffer, bytes, error));
    }
    return TRAINRT_OK;
}

trainrt_status state_initialize(tensor_access access, const step_graph *g, uint64_t seed,
                                trainrt_error *error)
{
    float *buffer = memory_allocate_aligned(BUFFER_BYTES, (size_t)access.target->facts.alignment);
    trainrt_status status = buffer == NULL ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
    for (int32_t i = 0; i < g->named_count && status == TRAINRT_OK; i++) {
        if (g->named[i]->kind != TRAINRT_OUTPUT) {
            status = initialize_tensor(access, g->named[i], seed, buffer, error);
        }
    }
    memory_free(buffer);
    return status;
}

static trainrt_status hash_tensor(tensor_access access, const named_tensor *tensor, XXH3_state_t *hash,
                                  char *buffer, trainrt_error *error)
{
    XXH3_128bits_update(hash, tensor->name, strlen(tensor->name) + 1);
    int64_t total_bytes = type_bytes(&tensor->type);
    for (int64_t offset = 0; offset < total_bytes; offset += BUFFER_BYTES) {
        int64_t bytes = size_min(total_bytes - offset, BUFFER_BYTES);
        TRY(state_read(access, tensor, offset, buffer, bytes, error));
        XXH3_128bits_update(hash, buffer, (size_t)bytes);
    }
    return TRAINRT_OK;
}

trainrt_status state_hash(tensor_access access, const step_graph *g, char text[TRAINRT_HASH_TEXT_BYTES],
                          trainrt_error *error)
{
    char *buffer = memory_allocate_aligned(BUFFER_BYTES, (size_t)access.target->facts.alignment);
    XXH3_state_t *hash = XXH3_createState();
    bool ready = buffer != NULL && hash != NULL && XXH3_128bits_reset(hash) == XXH_OK;
    trainrt_status status = ready ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
    for (int32_t i = 0; i < g->named_count && status == TRAINRT_OK; i++) {
        if (kind_is_state(g->named[i]->kind)) {
            status = hash_tensor(access, g->named[i], hash, buffer, error);
        }
    }
    if (status == TRAINRT_OK) {
        XXH128_hash_t digest = XXH3_128bits_digest(hash);
        snprintf(text, TRAINRT_HASH_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, digest.high64, digest.low64);
    }
    XXH3_freeState(hash);
    memory_free(buffer);
    return status;
}
