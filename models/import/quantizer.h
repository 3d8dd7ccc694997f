/* Fills a trainer's NF4 tensors, from floats that stream past or from the parts in a file. */
#ifndef MODELS_IMPORT_QUANTIZER_H
#define MODELS_IMPORT_QUANTIZER_H

#include "base/nf4.h"
#include "models/safetensors/reader.h"

/* For one tensor. A trainer takes the codes before the scales, so those wait here, in a sixteenth of a byte
 * for each element. */
typedef struct {
    trainrt_trainer *trainer;
    const char *name;
    const stored_tensor *source; /* for messages */
    int64_t elements;
    int64_t blocks_done;
    float *scales;
    uint8_t *codes;                    /* for one piece */
    float partial[NF4_BLOCK_ELEMENTS]; /* the start of a block that a piece ended in */
    int64_t partial_count;
} quantizer;

/* It needs quantizer_release after a failure too. */
trainrt_status quantizer_start(quantizer *self, trainrt_trainer *trainer, const char *name,
                               const stored_tensor *source, trainrt_error *error);
/* Takes the next values in the graph's order, up to a piece of them. An infinity or a NaN is refused. */
trainrt_status quantizer_add(quantizer *self, const float *values, int64_t count, trainrt_error *error);
/* In place of the values, takes the codes and scales of a source that is NF4 already. */
trainrt_status quantizer_copy(quantizer *self, weight_reader *reader, trainrt_error *error);
trainrt_status quantizer_finish(quantizer *self, trainrt_error *error);
void quantizer_release(quantizer *self);

#endif
