/* The NF4 blocks that cover a run of elements, which may begin and end within a block. */
#ifndef MODELS_SAFETENSORS_BLOCK_RUN_H
#define MODELS_SAFETENSORS_BLOCK_RUN_H

#include "base/nf4.h"
#include "trainrt_base.h"

typedef struct {
    int64_t first_block;
    int64_t blocks;
    int64_t skipped; /* elements of the first block that come before the run */
    int64_t count;
    float *scales; /* the caller fills these two */
    uint8_t *codes;
} block_run;

trainrt_status block_run_create(int64_t first, int64_t count, block_run *run, trainrt_error *error);
void block_run_dequantize(const block_run *run, float *values);
void block_run_destroy(block_run *run);

#endif
