/* The hash of a trainer's state, and the checksums of its base. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/trainer/state/tensors.h"

static trainrt_status hash_piece(int64_t offset, const void *piece, int64_t bytes, void *hash,
                                 trainrt_error *error)
{
    (void)offset;
    (void)error;
    XXH3_128bits_update(hash, piece, (size_t)bytes);
    return TRAINRT_OK;
}

static trainrt_status create_hash(XXH3_state_t **hash, trainrt_error *error)
{
    *hash = XXH3_createState();
    return *hash != NULL && XXH3_128bits_reset(*hash) == XXH_OK ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

trainrt_status tensors_checksum(trainrt_trainer *trainer, int32_t index, uint64_t *checksum,
                                trainrt_error *error)
{
    tensor_record *record = &trainer->records[index];
    if (!record->has_checksum) {
        XXH3_state_t *hash;
        TRY(create_hash(&hash, error));
        trainrt_status status = tensors_visit(trainer, index, hash_piece, hash, error);
        record->checksum = XXH3_128bits_digest(hash).low64;
        record->has_checksum = status == TRAINRT_OK && tensors_is_frozen(trainer, index);
        XXH3_freeState(hash);
        TRY(status);
    }
    *checksum = record->checksum;
    return TRAINRT_OK;
}

static trainrt_status hash_state(trainrt_trainer *trainer, XXH3_state_t *hash, trainrt_error *error)
{
    const step_graph *g = trainer_graph(trainer);
    for (int32_t i = 0; i < g->named_count; i++) {
        if (kind_is_state(g->named[i]->kind)) {
            XXH3_128bits_update(hash, g->named[i]->name, strlen(g->named[i]->name) + 1);
            TRY(trainer->records[i].is_in_base ? TRAINRT_OK
                                               : tensors_visit(trainer, i, hash_piece, hash, error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status trainrt_trainer_state_hash(trainrt_trainer *trainer, char text[TRAINRT_HASH_TEXT_BYTES],
                                          trainrt_error *error)
{
    REQUIRE_ARGUMENT(text, error);
    TRY(trainrt_trainer_start(trainer, error));
    TRY(trainer_finish_update(trainer, error));
    XXH3_state_t *hash;
    TRY(create_hash(&hash, error));
    trainrt_status status = hash_state(trainer, hash, error);
    if (status == TRAINRT_OK) {
        XXH128_hash_t digest = XXH3_128bits_digest(hash);
        snprintf(text, TRAINRT_HASH_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, digest.high64, digest.low64);
    }
    XXH3_freeState(hash);
    return status;
}
