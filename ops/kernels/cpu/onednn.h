/* Linear layers and convolutions by oneDNN, with all its scratch memory in the op's workspace. */
#ifndef OPS_KERNELS_CPU_ONEDNN_H
#define OPS_KERNELS_CPU_ONEDNN_H

#include "ops/kernels/kernel.h"

typedef struct onednn_engine onednn_engine;
typedef struct onednn_product onednn_product;

/* Whether oneDNN has instructions for bf16 here, and does not merely emulate them. */
bool onednn_multiplies_bf16(void);

trainrt_status onednn_engine_create(int32_t threads, onednn_engine **engine, trainrt_error *error);
void onednn_engine_destroy(onednn_engine *engine);

/* Succeeds with `*product` NULL if the op is no product or oneDNN cannot do it; or, if `only_tuned`, if it
 * would not do it well. */
trainrt_status onednn_product_create(onednn_engine *engine, const op_signature *signature, bool only_tuned,
                                     onednn_product **product, trainrt_error *error);
int64_t onednn_product_workspace_bytes(const onednn_product *product);
trainrt_status onednn_product_run(const onednn_product *product, const op_call *call, trainrt_error *error);
void onednn_product_destroy(onednn_product *product);

#endif
