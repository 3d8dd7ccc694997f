/* What a file of reference kernels is written with. Each file ends in a table, `const op_kernel NAME[]`,
 * whose last row has no op. The build finds the tables. */
#ifndef OPS_KERNELS_REF_FAMILY_H
#define OPS_KERNELS_REF_FAMILY_H

#include "ops/kernels/ref/tensor.h"

/* No reference kernel can fail. This begins the definition of the op `name` as a function of `call` alone,
 * and defines `run_name` for the table. */
#define REF_KERNEL(name)                                                                                     \
    static void compute_##name(const op_call *call);                                                         \
    static trainrt_status run_##name(const op_call *call, trainrt_error *error)                              \
    {                                                                                                        \
        (void)error;                                                                                         \
        compute_##name(call);                                                                                \
        return TRAINRT_OK;                                                                                   \
    }                                                                                                        \
    static void compute_##name(const op_call *call)

#endif
