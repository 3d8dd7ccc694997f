/* Room for the blocks of a run, and their values. */
#include "models/safetensors/block_run.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"

trainrt_status block_run_create(int64_t first, int64_t count, block_run *run, trainrt_error *error)
{
    *run = (block_run){first / NF4_BLOCK_ELEMENTS, .skipped = first % NF4_BLOCK_ELEMENTS, .count = count};
    run->blocks = nf4_blocks(run->skipped + count);
    run->scales = memory_allocate(run->blocks, (size_t)dtype_of(TRAINRT_NF4)->block_bytes);
    if (!run->scales) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    run->codes = (uint8_t *)(run->scales + run->blocks);
    return TRAINRT_OK;
}

void block_run_dequantize(const block_run *run, float *values)
{
    int64_t done = 0;
    for (; done < run->count && (run->skipped + done) % NF4_BLOCK_ELEMENTS != 0; done++) {
        values[done] = nf4_levels[nf4_code(run->codes, run->skipped + done)] * run->scales[0];
    }
    int64_t block = nf4_blocks(run->skipped);
    nf4_dequantize(run->codes + block * NF4_BLOCK_CODE_BYTES, run->scales + block, run->count - done,
                   values + done);
}

void block_run_destroy(block_run *run)
{
    memory_free(run->scales);
}
