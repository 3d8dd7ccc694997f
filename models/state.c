/* Converts between floats and the dtype of a trainer's tensor. */
#include "models/state.h"

#include "base/dtype.h"
#include "base/error.h"

trainrt_status state_read_floats(trainrt_trainer *trainer, const char *name, int64_t first, int64_t count,
                                 float *values, trainrt_error *error)
{
    trainrt_tensor_report tensor = {.size = sizeof tensor};
    TRY(trainrt_trainer_find(trainer, name, &tensor, error));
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
