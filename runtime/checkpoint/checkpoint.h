/* What a job needs of checkpoints beyond the public calls. */
#ifndef RUNTIME_CHECKPOINT_CHECKPOINT_H
#define RUNTIME_CHECKPOINT_CHECKPOINT_H

#include <stdbool.h>

#include "trainrt.h"

/* The bytes of the index and the data once all frozen weights are in the base. It is slightly high. */
int64_t checkpoint_estimate_bytes(const trainrt_trainer *trainer);

/* As trainrt_trainer_load. `has_other_base` tells a sound file that is refused for the trainer's frozen
 * weights, as every other checkpoint of its run would be. */
trainrt_status checkpoint_load(trainrt_trainer *trainer, const char *path, bool *has_other_base,
                               trainrt_error *error);

#endif
