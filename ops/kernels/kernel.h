/* What a back end supplies for each op. ops/kernels/contracts.h says what each op computes. */
#ifndef OPS_KERNELS_KERNEL_H
#define OPS_KERNELS_KERNEL_H

#include "ops/graph/type.h"
#include "ops/kernels/rotary.h"

/* The constants of a node. An op reads those that its contract names, and the rest are 0. Every field is 8
 * bytes wide, so two of these can be compared as bytes. */
typedef struct {
    int64_t stride;
    int64_t padding;
    int64_t padding_width;
    int64_t window;
    int64_t heads;
    int64_t key_heads;
    int64_t causal;
    int64_t sliding_window;
    int64_t function;
    int64_t uncentered;
    int64_t relu;
    int64_t start;
    int64_t count;
    int64_t has_padding_id;
    int64_t padding_id;
    double value;
    double probability;
    double epsilon;
    double momentum;
    double beta1;
    double beta2;
    double weight_decay;
    double clip;
    rotary_scaling rotary;

    /* Where the node stands in the model. Nodes that differ only in these share what `prepare` made. */
    int64_t first_row;   /* the index in the logical tensor of this slice's first row (axis 0) */
    int64_t first_class; /* the index in the whole vocabulary of this slice's first entry */
    int64_t stream;      /* tells the random numbers of one node from another's */
} op_attributes;

/* The counts include optional operands that are absent. */
typedef struct {
    const char *op;
    const tensor_type *inputs;
    const tensor_type *outputs;
    int32_t input_count;
    int32_t output_count;
    op_attributes attributes;
} op_signature;

/* Pointers are device addresses, aligned to at least 256 bytes, and NULL where an operand is absent. */
typedef struct {
    const op_signature *signature;
    void *const *inputs;
    void *const *outputs;
    void *workspace;
    void *context;  /* the back end's own: threads, handles, the stream */
    void *prepared; /* from `prepare` */
} op_call;

/* A kernel gives the same bits whenever it is given the same values, wherever they lie, whether or not an
 * output shares its place with an input, and whatever the outputs and the workspace held before. It writes
 * every byte of its outputs and nothing beyond them. */
typedef struct {
    const char *op;
    /* Fixes the algorithm, from the signature alone and never from a timing. It may be NULL. On entry
     * `*prepared` is NULL and `*workspace_bytes` is 0. The signature outlives what is prepared. After a
     * failure, `release` is still called if `*prepared` is set. */
    trainrt_status (*prepare)(void *context, const op_signature *signature, void **prepared,
                              int64_t *workspace_bytes, trainrt_error *error);
    /* Allocates nothing. On a GPU it only enqueues. */
    trainrt_status (*run)(const op_call *call, trainrt_error *error);
    void (*release)(void *prepared);
} op_kernel;

#endif
