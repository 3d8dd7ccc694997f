/* Layers: ops together with their parameters, which are named as PyTorch names them.
 *
 * Nothing here reports failure. The graph remembers its first error, and is asked once at the end. */
#ifndef MODELS_LAYERS_H
#define MODELS_LAYERS_H

#include <stdbool.h>

#include "trainrt.h"

typedef trainrt_value value;

/* A place in a model, such as "h.0.attn". The root's path is empty. */
typedef struct {
    trainrt_graph *graph;
    char path[96];
} module;

module child(module parent, const char *name);
module numbered(module parent, int64_t index);

/* The first values of a parameter. All zero gives zeros. */
typedef struct {
    trainrt_distribution distribution;
    double scale;
} initializer;

initializer normal(double deviation);

/* The size of the last axis. */
int64_t features_of(module at, value x);
/* Joins all axes but the batch. */
value flatten(module at, value x);

value add(module at, value a, value b);
value relu(module at, value x);
value gelu(module at, value x);
/* With a probability of 0 it adds no op. */
value dropout(module at, value x, double probability);

typedef struct {
    int64_t features;
    initializer weight;
    initializer bias;
    value residual; /* may be 0 */
} linear_options;

value linear(module at, value x, linear_options options);
/* As PyTorch starts it: weight and bias are uniform within 1 / sqrt(input features). */
value default_linear(module at, value x, int64_t features);

typedef struct {
    int64_t channels;
    int64_t window; /* odd; the padding is half of it, so that only the stride shrinks the image */
    int64_t stride;
    bool has_bias;
} convolution_options;

/* Starts as torchvision's do, from He's normal distribution by fan-out. */
value convolution(module at, value x, convolution_options options);
value max_pool(module at, value x, int64_t window, int64_t stride, int64_t padding);
value global_average_pool(module at, value x);

value layer_norm(module at, value x);
value batch_norm(module at, value x);
/* relu(batch_norm(x) + residual) as one op. `residual` may be 0. */
value batch_norm_relu(module at, value x, value residual);

value embedding_table(module at, int64_t rows, int64_t features, initializer weight);
/* `residual` may be 0. */
value embedding(module at, value ids, value table, value residual);
value positions(module at, value ids);
value causal_attention(module at, value queries_keys_values, int64_t heads, double dropout_probability);

value cross_entropy(module at, value logits, value targets);
/* The loss of the logits x * table^T. */
value linear_cross_entropy(module at, value x, value table, value targets);

#endif
