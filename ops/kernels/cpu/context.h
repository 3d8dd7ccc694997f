/* What the files of the cpu kernels share. */
#ifndef OPS_KERNELS_CPU_CONTEXT_H
#define OPS_KERNELS_CPU_CONTEXT_H

#include "ops/kernels/cpu/kernels.h"

/* One op's code for one instruction set. `entry` is the same for all sets: it looks up the context's. */
typedef struct {
    op_kernel entry;
    void (*compute)(const op_call *call);
    int64_t (*workspace_bytes)(const cpu_context *context, const op_signature *signature); /* or NULL */
    /* NULL, or whether it does this problem with far fewer multiplications than oneDNN. */
    bool (*saves_arithmetic)(const op_signature *signature);
} cpu_op;

trainrt_status cpu_prepare(void *context, const op_signature *signature, void **prepared,
                           int64_t *workspace_bytes, trainrt_error *error);
trainrt_status cpu_run(const op_call *call, trainrt_error *error);
void cpu_release(void *prepared);

/* The build writes these lists of tables, which NULL ends. Each table ends with a row whose op is NULL. */
extern const cpu_op *const cpu_families_baseline[];
extern const cpu_op *const cpu_families_avx2[];
extern const cpu_op *const cpu_families_avx512[];
extern const cpu_op *const cpu_families_avx512_bf16[];

typedef struct {
    const char *setting; /* in TRAINRT_CPU_INSTRUCTIONS */
    const char *name;
    const cpu_op *const *families;        /* NULL if this build lacks them */
    double flops_per_s, bf16_flops_per_s; /* of one thread's products, roughly */
} cpu_instructions;

/* Who computes linear layers and convolutions. */
typedef enum {
    PRODUCTS_OWN,
    PRODUCTS_TUNED,  /* whichever suits the processor and the problem */
    PRODUCTS_ONEDNN, /* oneDNN wherever it can */
} cpu_products;

struct cpu_context {
    int32_t threads;
    const cpu_instructions *instructions;
    cpu_products products;
    bool onednn_multiplies_bf16;
    bool outruns_onednn;          /* on this kind of processor, our wide products have been measured to */
    struct onednn_engine *engine; /* NULL with PRODUCTS_OWN */
};

#endif
