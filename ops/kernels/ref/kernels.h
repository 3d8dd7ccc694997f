/* The reference kernels: plain C on one thread, written to be read. They need no context. */
#ifndef OPS_KERNELS_REF_KERNELS_H
#define OPS_KERNELS_REF_KERNELS_H

#include "ops/kernels/kernel.h"

/* NULL if there is none. */
const op_kernel *ref_find_kernel(const char *op);

#endif
