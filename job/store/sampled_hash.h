/* The fingerprint by which release 0.1 knew a run's model: 16 samples of each file in its folder. It is all
 * that such a run's checkpoints can be compared with. */
#ifndef JOB_STORE_SAMPLED_HASH_H
#define JOB_STORE_SAMPLED_HASH_H

#include "models/models.h"

/* `name` is what the model was opened by. It is not a built-in one. */
trainrt_status sampled_hash_of_model(const char *name, const model *network, uint64_t *hash,
                                     trainrt_error *error);

#endif
