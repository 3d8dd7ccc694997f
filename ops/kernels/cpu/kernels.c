/* Sends each op to oneDNN or to our code for the context's instruction set. */
#include "ops/kernels/cpu/kernels.h"

#include "base/memory.h"
#include "base/text.h"
#include "ops/kernels/cpu/context.h"
#include "ops/kernels/cpu/onednn.h"
#include "ops/kernels/cpu/threads.h"
#include "ops/kernels/ref/kernels.h"

/* These only copy, or touch one number for each row or channel, so the reference kernels are fast enough. */
static const char *const plain_ops[] = {"concat",           "positions",     "redirect_ids",
                                        "count_targets",    "cross_entropy", "running_moments",
                                        "batch_norm_update"};

typedef struct {
    const cpu_op *own;
    onednn_product *product; /* NULL unless oneDNN took the op */
} prepared_op;

static const cpu_op *find_op(const cpu_op *const *families, const char *name)
{
    for (; *families != NULL; families++) {
        for (const cpu_op *op = *families; op->entry.op != NULL; op++) {
            if (text_equal(op->entry.op, name)) {
                return op;
            }
        }
    }
    return NULL;
}

const op_kernel *cpu_find_kernel(const char *op)
{
    for (size_t i = 0; i < COUNT_OF(plain_ops); i++) {
        if (text_equal(plain_ops[i], op)) {
            return ref_find_kernel(op);
        }
    }
    const cpu_op *found = find_op(cpu_families_baseline, op);
    return found != NULL ? &found->entry : NULL;
}

/* Our tiles are 64 columns wide, and oneDNN has narrower ones. */
static bool is_narrow(const op_signature *signature)
{
    enum { TILE = 64 };
    return signature->input_count >= 2 && signature->output_count == 1 &&
           (type_last_dim(&signature->inputs[0]) < TILE || type_last_dim(&signature->inputs[1]) < TILE ||
            type_last_dim(&signature->outputs[0]) < TILE);
}

static bool offers_to_onednn(const cpu_context *cpu, const cpu_op *own, const op_signature *signature)
{
    if (signature->input_count >= 2 && signature->inputs[1].dtype != signature->inputs[0].dtype) {
        return false; /* only our own products widen a stored weight as they go */
    }
    if (cpu->products != PRODUCTS_TUNED) {
        return cpu->products == PRODUCTS_ONEDNN;
    }
    bool bf16 = signature->input_count > 0 && signature->inputs[0].dtype == TRAINRT_BF16;
    if (bf16 && !cpu->onednn_multiplies_bf16) {
        return false;
    }
    bool saves_arithmetic = own->saves_arithmetic != NULL && own->saves_arithmetic(signature);
    if (cpu->outruns_onednn) {
        return !saves_arithmetic && is_narrow(signature);
    }
    return bf16 || !saves_arithmetic; /* oneDNN has AMX, which outweighs any arithmetic that we save */
}

trainrt_status cpu_prepare(void *context, const op_signature *signature, void **prepared,
                           int64_t *workspace_bytes, trainrt_error *error)
{
    const cpu_context *cpu = context;
    const cpu_op *own = find_op(cpu->instructions->families, signature->op);
    if (own == NULL) {
        return FAIL(error, TRAINRT_INTERNAL_ERROR, "the cpu device has no kernel for %s", signature->op);
    }
    prepared_op *op = NEW(prepared_op);
    if (op == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *prepared = op;
    op->own = own;
    if (offers_to_onednn(cpu, own, signature)) {
        TRY(onednn_product_create(cpu->engine, signature, cpu->products == PRODUCTS_TUNED, &op->product,
                                  error));
    }
    if (op->product != NULL) {
        *workspace_bytes = onednn_product_workspace_bytes(op->product);
    } else if (own->workspace_bytes != NULL) {
        *workspace_bytes = own->workspace_bytes(cpu, signature);
    }
    return TRAINRT_OK;
}

trainrt_status cpu_run(const op_call *call, trainrt_error *error)
{
    const prepared_op *op = call->prepared;
    if (op->product != NULL) {
        return onednn_product_run(op->product, call, error);
    }
    float_mode mode = flush_denormals();
    op->own->compute(call);
    restore_float_mode(mode);
    return TRAINRT_OK;
}

void cpu_release(void *prepared)
{
    prepared_op *op = prepared;
    if (op != NULL) {
        onednn_product_destroy(op->product);
        memory_free(op);
    }
}
