/* Cuts a stream of floats into NF4's blocks, and writes their codes and then their scales. */
#include "models/import/quantizer.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "models/safetensors/pieces.h"

#define PIECE_BLOCKS (PIECE_ELEMENTS / NF4_BLOCK_ELEMENTS)

trainrt_status quantizer_start(quantizer *self, trainrt_trainer *trainer, const char *name,
                               const stored_tensor *source, trainrt_error *error)
{
    *self = (quantizer){trainer, name, source, .elements = shape_elements(&source->shape)};
    int64_t blocks = nf4_blocks(self->elements);
    self->scales = NEW_ARRAY(float, blocks);
    self->codes = NEW_ARRAY(uint8_t, size_min(blocks, PIECE_BLOCKS) * NF4_BLOCK_CODE_BYTES);
    return self->scales && self->codes ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status write_codes(quantizer *self, int64_t blocks, trainrt_error *error)
{
    int64_t offset_bytes = self->blocks_done * NF4_BLOCK_CODE_BYTES;
    self->blocks_done += blocks;
    return trainrt_trainer_write(self->trainer, self->name, offset_bytes, self->codes,
                                 blocks * NF4_BLOCK_CODE_BYTES, error);
}

static trainrt_status quantize(quantizer *self, const float *values, int64_t count, trainrt_error *error)
{
    nf4_quantize(values, count, self->codes, self->scales + self->blocks_done);
    return count > 0 ? write_codes(self, nf4_blocks(count), error) : TRAINRT_OK;
}

trainrt_status quantizer_add(quantizer *self, const float *values, int64_t count, trainrt_error *error)
{
    int64_t taken = self->partial_count > 0 ? size_min(NF4_BLOCK_ELEMENTS - self->partial_count, count) : 0;
    memcpy(self->partial + self->partial_count, values, (size_t)taken * sizeof *values);
    self->partial_count += taken;
    if (self->partial_count == NF4_BLOCK_ELEMENTS) {
        self->partial_count = 0;
        TRY(quantize(self, self->partial, NF4_BLOCK_ELEMENTS, error));
    }
    int64_t left = (count - taken) % NF4_BLOCK_ELEMENTS;
    memcpy(self->partial + self->partial_count, values + count - left, (size_t)left * sizeof *values);
    self->partial_count += left;
    return quantize(self, values + taken, count - taken - left, error);
}

trainrt_status quantizer_copy(quantizer *self, weight_reader *reader, trainrt_error *error)
{
    int64_t all_blocks = nf4_blocks(self->elements);
    while (self->blocks_done < all_blocks) {
        int64_t blocks = size_min(all_blocks - self->blocks_done, PIECE_BLOCKS);
        TRY(weight_reader_read_blocks(reader, self->source, self->blocks_done, blocks, self->codes,
                                      self->scales + self->blocks_done, error));
        weight_reader_advance(reader);
        TRY(write_codes(self, blocks, error));
    }
    return TRAINRT_OK;
}

trainrt_status quantizer_finish(quantizer *self, trainrt_error *error)
{
    TRY(quantize(self, self->partial, self->partial_count, error));
    /* A block's scale is its largest magnitude, so it shows any value that is not finite. */
    for (int64_t block = 0; block < self->blocks_done; block++) {
        if (!isfinite(self->scales[block])) {
            return FAIL(error, TRAINRT_INVALID, "%s: %s has an infinity or a NaN", self->source->path,
                        self->source->name);
        }
    }
    return trainrt_trainer_write(self->trainer, self->name, self->blocks_done * NF4_BLOCK_CODE_BYTES,
                                 self->scales, self->blocks_done * (int64_t)sizeof *self->scales, error);
}

void quantizer_release(quantizer *self)
{
    memory_free(self->scales);
    memory_free(self->codes);
    *self = (quantizer){0};
}
