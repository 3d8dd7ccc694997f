/* Which of a trainer's programs is being built, and how. */
#ifndef OPS_COMPILE_OPTIONS_H
#define OPS_COMPILE_OPTIONS_H

#include "ops/compile/optimizer.h"

typedef enum {
    PROGRAM_STEP,       /* forward, backward and update */
    PROGRAM_ACCUMULATE, /* forward and backward, into the sums of gradients */
    PROGRAM_EVALUATE,
} program_kind;

typedef struct {
    program_kind kind;
    bool accumulates;          /* the sums of gradients exist, and a step adds to them first */
    bool frozen;               /* no program changes any state */
    trainrt_dtype dtype;       /* of activations */
    trainrt_dtype state_dtype; /* of trained weights, and so of their moments and sums */
    bool products_widen;       /* the device's linear kernels take a weight in any dtype that stores one */
    int64_t slice_limit_bytes;
    optimizer optimizer;
} program_options;

static inline bool program_trains(const program_options *options)
{
    return options->kind != PROGRAM_EVALUATE;
}

#endif
