/* The tables of reference kernels, one for each file. A row whose op is NULL ends a table. */
#ifndef OPS_KERNELS_REF_FAMILIES_H
#define OPS_KERNELS_REF_FAMILIES_H

#include "ops/kernels/contracts.h"
#include "ops/kernels/ref/tensor.h"

extern const op_kernel ref_attention_kernels[];
extern const op_kernel ref_elementwise_kernels[];
extern const op_kernel ref_embedding_kernels[];
extern const op_kernel ref_loss_kernels[];
extern const op_kernel ref_normalisation_kernels[];
extern const op_kernel ref_optimizer_kernels[];
extern const op_kernel ref_pooling_kernels[];
extern const op_kernel ref_product_kernels[];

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
