/* Finds a reference kernel by its op's name. */
#include "ops/kernels/ref/kernels.h"

#include "base/text.h"
#include "ops/kernels/ref/families.h"

static const op_kernel *const families[] = {
    ref_attention_kernels,     ref_elementwise_kernels, ref_embedding_kernels, ref_loss_kernels,
    ref_normalisation_kernels, ref_optimizer_kernels,   ref_pooling_kernels,   ref_product_kernels,
};

const op_kernel *ref_find_kernel(const char *op)
{
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        for (const op_kernel *kernel = families[family]; kernel->op != NULL; kernel++) {
            if (text_equal(kernel->op, op)) {
                return kernel;
            }
        }
    }
    return NULL;
}
