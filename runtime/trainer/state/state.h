/* Named tensors as their users see them: whole and in their stored dtype, whatever their slices and wherever
 * those lie. All of this streams through small buffers. */
#ifndef RUNTIME_TRAINER_STATE_H
#define RUNTIME_TRAINER_STATE_H

#include "base/dtype.h"
#include "base/size.h"
#include "ops/graph/graph.h"
#include "runtime/execute/layout.h"

typedef struct {
    device *target;
    const tensor_location *locations; /* by tensor of the step graph */
} tensor_access;

/* Where a slice's bytes lie among those of its tensor. */
stored_runs state_slice_runs(const named_tensor *tensor, const tensor_slice *slice);

/* The range is in bytes, and lies within the tensor. */
trainrt_status state_write(tensor_access access, const named_tensor *tensor, int64_t offset, const void *data,
                           int64_t bytes, trainrt_error *error);
trainrt_status state_read(tensor_access access, const named_tensor *tensor, int64_t offset, void *data,
                          int64_t bytes, trainrt_error *error);

/* Runs the tensor's initializer for its bytes from `offset` on. That of an input gives zeros. */
trainrt_status state_initialize(tensor_access access, const named_tensor *tensor, int64_t offset,
                                uint64_t seed, trainrt_error *error);

/* Tensors are streamed in pieces of this size. */
#define STATE_PIECE_BYTES (2 * MIB)

typedef trainrt_status state_visitor(int64_t offset, const void *piece, int64_t bytes, void *context,
                                     trainrt_error *error);
/* Shows the visitor all of a tensor's stored bytes, in order, until it fails. */
trainrt_status state_visit(tensor_access access, const named_tensor *tensor, state_visitor *visitor,
                           void *context, trainrt_error *error);

#endif
