/* Converts between floats and the dtype of a trainer's tensor. */
#include "models/state.h"

#include "base/dtype.h"
#include "base/error.h"
#include "models/safetensors/block_run.h"
#include "models/safetensors/pieces.h"

static trainrt_status read_blocks(trainrt_trainer *trainer, const trainrt_tensor_report *tensor,
                                  block_run *run, trainrt_error *error)
{
    stored_runs parts = dtype_slice_runs(TRAINRT_NF4, shape_elements(&tensor->shape),
                                         run->first_block * NF4_BLOCK_ELEMENTS, run->skipped + run->count);
    TRY(trainrt_trainer_read(trainer, tensor->name, parts.items[0].whole_offset, run->codes,
                             parts.items[0].bytes, error));
    return trainrt_trainer_read(trainer, tensor->name, parts.items[1].whole_offset, run->scales,
                                parts.items[1].bytes, error);
}

static trainrt_status read_dequantized(trainrt_trainer *trainer, const trainrt_tensor_report *tensor,
                                       int64_t first, int64_t count, float *values, trainrt_error *error)
{
    block_run run;
    TRY(block_run_create(first, count, &run, error));
    trainrt_status status = read_blocks(trainer, tensor, &run, error);
    if (status == TRAINRT_OK) {
        block_run_dequantize(&run, values);
    }
    block_run_destroy(&run);
    return status;
}

trainrt_status state_read_floats(trainrt_trainer *trainer, const char *name, int64_t first, int64_t count,
                                 float *values, trainrt_error *error)
{
    trainrt_tensor_report tensor = {.size = sizeof tensor};
    TRY(trainrt_trainer_find(trainer, name, &tensor, error));
    if (tensor.dtype == TRAINRT_NF4) {
        return read_dequantized(trainer, &tensor, first, count, values, error);
    }
    TRY(trainrt_trainer_read(trainer, name, dtype_storage_bytes(tensor.dtype, first), values,
                             dtype_storage_bytes(tensor.dtype, count), error));
    dtype_of(tensor.dtype)->to_f32(values, values, count);
    return TRAINRT_OK;
}

trainrt_status state_write_floats(trainrt_trainer *trainer, const char *name, int64_t first, int64_t count,
                                  float *values, trainrt_error *error)
{
    trainrt_tensor_report tensor = {.size = sizeof tensor};
    TRY(trainrt_trainer_find(trainer, name, &tensor, error));
    dtype_of(tensor.dtype)->from_f32(values, values, count);
    return trainrt_trainer_write(trainer, name, dtype_storage_bytes(tensor.dtype, first), values,
                                 dtype_storage_bytes(tensor.dtype, count), error);
}
