/* Tests every op on any device against the reference kernels. There are two kinds of case. A row of
 * layer_rows.c tests one layer, with all the nodes of its forward and backward pass. A row of cases.c tests
 * one kernel, on operands that are chosen to be hard. */
#ifndef RUNTIME_CHECK_CONFORMANCE_CONFORMANCE_H
#define RUNTIME_CHECK_CONFORMANCE_CONFORMANCE_H

#include "base/size.h"
#include "runtime/devices/device.h"

/* The arena that the device must have. A case overwrites whatever it holds. */
#define CONFORMANCE_ARENA_BYTES (128 * MIB)

typedef struct {
    const char *op;      /* the name of the kernel or of the layer */
    trainrt_dtype dtype; /* the contract's T */
    char label[200];     /* the dtype, the operands' shapes, and what is special */
} conformance_case;

/* Cases are numbered from 0. Those of one kernel are neighbours, as are those of one layer. */
int32_t conformance_case_count(void);
conformance_case conformance_describe(int32_t index);

/* Runs a case several times, at different offsets, over different garbage, and in place in each way that the
 * contract allows. The results must be near the reference's and the same bits each time, and no other byte
 * may change. If not, the status is TRAINRT_DEVICE_ERROR and the message says which case, where and how.
 *
 * `*worst_error` is the largest error as a share of its tolerance: at most 1 in a case that passes. */
trainrt_status conformance_run(device *target, int32_t index, double *worst_error, trainrt_error *error);

#endif
