/* trainrt: training under a hard memory budget.
 *
 * Build a graph of a model's forward pass, make a trainer from it, write inputs and step. Or load a trace
 * and ask the planner alone for a plan.
 *
 * Conventions:
 * - A call that can fail returns a status and, if `error` is not NULL, fills it with the cause. The library
 *   never prints, exits or aborts on bad input.
 * - An object belongs to whoever created it, and is used by one thread at a time. Every `_destroy` takes
 * NULL.
 * - A struct that begins with `size` can grow. Zero it and set `size` to its sizeof; zero means the default.
 * - Strings and arrays that are passed in are copied, or not needed after the call.
 * - Sizes are in bytes and times in seconds. */
#ifndef TRAINRT_H
#define TRAINRT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TRAINRT_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum trainrt_status {
    TRAINRT_OK = 0,
    TRAINRT_INVALID = 1,       /* a bad argument or file */
    TRAINRT_DOES_NOT_FIT = 2,  /* no plan within the budgets */
    TRAINRT_OUT_OF_MEMORY = 3, /* the system refused an allocation */
    TRAINRT_IO_ERROR = 4,
    TRAINRT_DEVICE_ERROR = 5,
    TRAINRT_INTERNAL_ERROR = 6, /* a bug in trainrt */
} trainrt_status;

typedef struct trainrt_error {
    trainrt_status status;
    int64_t working_budget_bytes; /* with TRAINRT_DOES_NOT_FIT: a budget that works, or 0 if none is known */
    char message[1024];
} trainrt_error;

/* ---- Tensors ---- */

/* The first three kinds are state, which outlives a step. */
typedef enum trainrt_kind {
    TRAINRT_PARAMETER = 0,
    TRAINRT_OPTIMIZER = 1,
    TRAINRT_BUFFER = 2,
    TRAINRT_INPUT = 3,
    TRAINRT_ACTIVATION = 4,
    TRAINRT_GRADIENT = 5,
    TRAINRT_OUTPUT = 6,
} trainrt_kind;

/* A budget without a limit. */
#define TRAINRT_UNLIMITED INT64_MAX

#ifdef __cplusplus
}
#endif

#endif
