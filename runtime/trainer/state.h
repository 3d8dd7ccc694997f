/* Named tensors as their users see them: whole and in their stored dtype, whatever their slices and wherever
 * those lie. All of this streams through small buffers. */
#ifndef RUNTIME_TRAINER_STATE_H
#define RUNTIME_TRAINER_STATE_H

#include "ops/graph/graph.h"
#include "runtime/execute/layout.h"

typedef struct {
    device *target;
    const tensor_location *locations; /* by tensor of the step graph */
} tensor_access;

/* The range is in bytes, and lies within the tensor. */
trainrt_status state_write(tensor_access access, const named_tensor *tensor, int64_t offset, const void *data,
                           int64_t bytes, trainrt_error *error);
trainrt_status state_read(tensor_access access, const named_tensor *tensor, int64_t offset, void *data,
                          int64_t bytes, trainrt_error *error);

/* Runs the initializer of each state tensor, and zeroes the inputs. */
trainrt_status state_initialize(tensor_access access, const step_graph *g, uint64_t seed,
                                trainrt_error *error);
trainrt_status state_hash(tensor_access access, const step_graph *g, char text[TRAINRT_HASH_TEXT_BYTES],
                          trainrt_error *error);

#endif
