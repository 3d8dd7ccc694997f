/* Finds a reference kernel by its op's name. */
#include "ops/kernels/ref/kernels.h"

/* The build writes this list. */
extern const op_kernel *const ref_families[];

const op_kernel *ref_find_kernel(const char *op)
{
    return kernel_find(ref_families, op);
}
