/* A signature is all that a kernel is told of a node: its op, the types of its operands, and its settings.
 * It compiles as C, C++ and CUDA. */
#ifndef OPS_GRAPH_SIGNATURE_H
#define OPS_GRAPH_SIGNATURE_H

#include "ops/graph/type.h"

/* A struct of the op's own, which only its record and its kernels look into. Every field of such a struct is
 * 8 bytes wide, so it has no padding, and two of them can be compared as bytes. */
typedef struct {
    const void *data;
    size_t bytes;
} op_settings;

/* In C only: OP_SETTINGS(pool_settings, .window = 3, .stride = 2). */
#define OP_SETTINGS(type, ...) ((op_settings){&(const type){__VA_ARGS__}, sizeof(type)})
#define NO_OP_SETTINGS ((op_settings){NULL, 0})

/* Where a node stands in the model. Nodes that differ only in this share a prepared kernel and a time. */
typedef struct {
    int64_t first_row;   /* the index in the logical tensor of this slice's first row (axis 0) */
    int64_t first_class; /* the index in the whole vocabulary of this slice's first entry */
    int64_t stream;      /* tells the random numbers of one layer from another's */
} node_position;

/* The counts include optional operands that are absent. */
typedef struct {
    const char *op;
    const tensor_type *inputs;
    const tensor_type *outputs;
    int32_t input_count;
    int32_t output_count;
    op_settings settings;
    node_position position;
} op_signature;

static inline const void *settings_of_size(op_settings settings, size_t bytes)
{
    (void)bytes; /* .cu files are built without assertions */
    assert(settings.bytes == bytes);
    return settings.data;
}

/* The settings of a signature, or of anything else that has a member `settings`, as the op's own struct. */
#define SETTINGS_OF(type, owner) ((const type *)settings_of_size((owner)->settings, sizeof(type)))

/* An order in which signatures are equal if they differ only in their position. */
int signature_compare(const op_signature *a, const op_signature *b);

#endif
