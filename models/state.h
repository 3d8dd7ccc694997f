/* A trainer's weights as floats, whatever dtype it stores them in. `first` and `count` are in elements. */
#ifndef MODELS_STATE_H
#define MODELS_STATE_H

#include "trainrt.h"

trainrt_status state_read_floats(trainrt_trainer *trainer, const char *name, int64_t first, int64_t count,
                                 float *values, trainrt_error *error);
/* It converts in place, so `values` is spoilt. It is not for NF4, which import/quantizer.h writes. */
trainrt_status state_write_floats(trainrt_trainer *trainer, const char *name, int64_t first, int64_t count,
                                  float *values, trainrt_error *error);

#endif
