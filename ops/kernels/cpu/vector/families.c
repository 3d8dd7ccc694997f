/* All ops for one instruction set. */
#include "ops/kernels/cpu/vector/vector.h"

const cpu_op *const PER_VARIANT(cpu_families)[] = {
    PER_VARIANT(attention_ops),
    PER_VARIANT(batch_norm_ops),
    PER_VARIANT(column_ops),
    PER_VARIANT(elementwise_ops),
    PER_VARIANT(embedding_ops),
    PER_VARIANT(function_ops),
    PER_VARIANT(layer_norm_ops),
    PER_VARIANT(loss_ops),
    PER_VARIANT(optimizer_ops),
    PER_VARIANT(pooling_ops),
    PER_VARIANT(product_ops),
    PER_VARIANT(rotary_ops),
    NULL,
};
