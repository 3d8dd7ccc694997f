/* What every part of the API uses: errors, and the types of tensors. Include trainrt.h. */
#ifndef TRAINRT_BASE_H
#define TRAINRT_BASE_H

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
    TRAINRT_CALLBACK_ERROR = 7, /* for a callback to return, and in place of a status that does not exist */
    TRAINRT_DIVERGED = 8,       /* a job's loss or state is no longer finite */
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

typedef enum trainrt_dtype {
    TRAINRT_F32 = 0,
    TRAINRT_BF16 = 1,
    TRAINRT_I32 = 2,
    TRAINRT_U8 = 3,
    TRAINRT_F64 = 4,
    TRAINRT_F16 = 5, /* of frozen parameters */
    /* Of frozen parameters: bitsandbytes' 4-bit NormalFloat. A tensor holds 32 bytes of codes for each block
     * of 64 elements, and after all of those an f32 scale for each block. */
    TRAINRT_NF4 = 6,
} trainrt_dtype;

#define TRAINRT_MAX_RANK 6

/* Tensors are dense, and the last axis is contiguous. A scalar has the shape {1}. */
typedef struct trainrt_shape {
    int32_t rank;
    int64_t dims[TRAINRT_MAX_RANK];
} trainrt_shape;

/* A number chosen by name. A name that does not apply is an error. */
typedef struct trainrt_setting {
    const char *name;
    double value;
} trainrt_setting;

/* A size without a limit. */
#define TRAINRT_UNLIMITED INT64_MAX

/* Such as "0.1.0". */
TRAINRT_API const char *trainrt_version(void);

#ifdef __cplusplus
}
#endif

#endif
