/* Which of a trainer's programs is being built, and how. */
#ifndef OPS_COMPILE_OPTIONS_H
#define OPS_COMPILE_OPTIONS_H

#include "ops/compile/optimizer.h"

typedef enum {
    PROGRAM_STEP,       /* a group's forward and backward passes, and the update */
    PROGRAM_ACCUMULATE, /* only those passes, into the sums of gradients */
    PROGRAM_FINISH,     /* only a late update */
    PROGRAM_EVALUATE,
} program_kind;

/* How the work of an update is arranged, which changes no result. ops/group/group.h explains it. */
typedef struct {
    int64_t group_size; /* divides the number of micro-batches */
    bool is_late;       /* the step is an update's first group, and applies the update before it */
    int64_t stage_bytes;
} update_form;

typedef struct {
    program_kind kind;
    bool accumulates;          /* the sums of gradients exist, and a step adds to them first */
    bool frozen;               /* no program changes any state */
    trainrt_dtype dtype;       /* of activations */
    trainrt_dtype state_dtype; /* of trained weights, and so of their moments and sums */
    bool products_widen;       /* the device's linear kernels take a weight in any dtype that stores one */
    int64_t slice_limit_bytes;
    optimizer optimizer;
    int64_t micro_batches; /* of an update; 0 if that is not known */
    update_form form;      /* counts only if it `accumulates` */
} program_options;

static inline bool program_trains(const program_options *options)
{
    return options->kind != PROGRAM_EVALUATE;
}

/* How often PROGRAM_ACCUMULATE runs in an update. Once, if that is not known. */
static inline int64_t program_accumulation_count(const program_options *options)
{
    return options->micro_batches > 0 ? options->micro_batches / options->form.group_size - 1 : 1;
}

#endif
