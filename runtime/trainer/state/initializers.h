/* Initializers: the constant, uniform or normal values that state has before the first step. */
#ifndef RUNTIME_TRAINER_INITIALIZERS_H
#define RUNTIME_TRAINER_INITIALIZERS_H

#include "trainrt.h"

enum { INITIALIZER_BLOCK = 128 };

/* Draws `count` elements, from index `first` on, of the tensor that `key` names. An element's value depends
 * only on the options, the key and its index. `first` is a multiple of INITIALIZER_BLOCK, and `values` has
 * room for whole blocks. */
void initializer_draw(const trainrt_state_options *options, uint64_t key, int64_t first, int64_t count,
                      float *values);

#endif
