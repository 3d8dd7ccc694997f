/* The values that state has before the first step. */
#ifndef RUNTIME_TRAINER_INITIALIZERS_H
#define RUNTIME_TRAINER_INITIALIZERS_H

#include "trainrt.h"

enum { FIRST_VALUES_BLOCK = 128 };

/* Elements `first` on of the tensor that `key` names. Both `first` and the room in `values` are whole blocks.
 */
void draw_first_values(const trainrt_state_options *options, uint64_t key, int64_t first, int64_t count,
                       float *values);

#endif
