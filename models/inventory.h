/* The list of a model's parameters and buffers, with the form that each has in PyTorch's files. */
#ifndef MODELS_INVENTORY_H
#define MODELS_INVENTORY_H

#include "models/models.h"

typedef struct {
    char text[128];
} tensor_name;

/* The graph's tensor is a series of matrices of `rows` x `columns`, and a file holds each of them transposed.
 * That covers GPT-2's linear weights, and the move of a convolution's channels from last to first. With one
 * row, both orders are the same. */
typedef struct {
    trainrt_shape shape; /* in the file */
    int64_t rows;
    int64_t columns;
} stored_form;

typedef enum {
    ROLE_WEIGHT,
    ROLE_ADAPTED_WEIGHT, /* its module has "lora_A.weight" and "lora_B.weight" as well */
    ROLE_ADAPTER,
    ROLE_STATISTIC,
    ROLE_ADAPTED_TABLE, /* a table of tokens whose module has the two below as well */
    ROLE_TOKEN_ROWS,    /* they replace some of that table's */
    ROLE_REDIRECTS,     /* for each token, which of those rows it has; no file holds them */
} tensor_role;

/* As PEFT has the rows in its files, within the table's module. */
#define TOKEN_ROWS_NAME "token_adapter.trainable_tokens_delta"
#define REDIRECTS_NAME "token_adapter.redirects"

typedef struct {
    tensor_name name; /* in the graph */
    tensor_role role;
    stored_form form;
    bool is_trained;
    bool is_frozen;      /* a parameter that is not trained */
    trainrt_dtype dtype; /* that stores it, if it is frozen */
    bool is_in_file;     /* a trainer reads it from the model's files */
} model_tensor;

typedef struct {
    model_tensor *items; /* for memory_free */
    int32_t count;
    int32_t capacity;
} inventory;

static inline bool inventory_is_quantized(const inventory *tensors)
{
    for (int32_t i = 0; i < tensors->count; i++) {
        if (tensors->items[i].dtype == TRAINRT_NF4) {
            return true;
        }
    }
    return false;
}

#endif
