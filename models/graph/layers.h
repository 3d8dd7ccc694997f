/* Layers: ops together with their parameters, which are named as PyTorch names them.
 *
 * Nothing here reports failure. The graph remembers its first error, and is asked once at the end. */
#ifndef MODELS_GRAPH_LAYERS_H
#define MODELS_GRAPH_LAYERS_H

#include "base/error.h"
#include "models/graph/builder.h"

/* Expand to an array and its length, as trainrt_graph_apply and concat take them. */
#define LIST(type, ...) (const type[]){__VA_ARGS__}, (int32_t)COUNT_OF(((const type[]){__VA_ARGS__}))
#define INPUTS(...) LIST(value, __VA_ARGS__)
#define SETTINGS(...) LIST(trainrt_setting, __VA_ARGS__)
#define NO_SETTINGS NULL, 0

#define BATCH_NORM_EPSILON 1e-5

/* The size of the last axis. */
int64_t features_of(module at, value x);
/* The features of a vector, or all that an image holds. */
int64_t fan_in_of(module at, value x);
/* The height or the width of images, whichever is less. */
int64_t shorter_side(module at, value images);
value reshape(module at, value x, trainrt_shape shape);
/* Joins all axes but the batch. */
value flatten(module at, value x);
/* These two work along the last axis. */
value concat(module at, const value *parts, int32_t count);
value first_features(module at, value x, int64_t count);
/* `count` copies of x, along a new first axis. */
value repeat(module at, value x, int64_t count);
/* Adds as many copies of `term` as fill x. */
value add_repeated(module at, value x, value term);

value add(module at, value a, value b);
value multiply(module at, value a, value b);
/* With a factor of 1 it adds no op. */
value scale(module at, value x, double factor);
value relu(module at, value x);
value activate(module at, value x, model_activation activation);
/* With a probability of 0 it adds no op. */
value dropout(module at, value x, double probability);

typedef struct {
    int64_t features;
    initializer weight;
    initializer bias;
    value residual; /* may be 0 */
    bool lacks_bias;
    bool is_adaptable;         /* by LoRA */
    bool is_stored_transposed; /* files hold the weight as input x output */
} linear_options;

/* Images are flattened first, by row, column and channel. Files hold their weight in PyTorch's order. */
value linear(module at, value x, linear_options options);
/* With PyTorch's initializers. */
value default_linear(module at, value x, int64_t features);

typedef struct {
    int64_t channels;
    int64_t window;
    int64_t window_width; /* with 0, as `window` */
    int64_t stride;       /* with 0, 1 */
    int64_t padding;
    bool keeps_size;    /* pads by half the window, so that only the stride shrinks the image */
    initializer weight; /* all zero: He's normal distribution by fan-out, as in most of torchvision */
    initializer bias;
    bool has_bias;
} convolution_options;

value convolution(module at, value x, convolution_options options);
/* A transposed convolution that doubles the sides, with PyTorch's initializers. */
value up_convolution(module at, value x, int64_t channels);
value max_pool(module at, value x, int64_t window, int64_t stride, int64_t padding);
value average_pool(module at, value x, int64_t window, int64_t stride, int64_t padding);
value global_average_pool(module at, value x);

value layer_norm(module at, value x, double epsilon);
value rms_norm(module at, value x, double epsilon);

typedef struct {
    double epsilon;
    value residual; /* may be 0; it is added before the ReLU */
    bool has_relu;
} batch_norm_options;

value batch_norm(module at, value x, batch_norm_options options);
/* relu(batch_norm(x) + residual) as one op. `residual` may be 0. */
value batch_norm_relu(module at, value x, value residual);

value embedding_table(module at, int64_t rows, int64_t features, initializer weight);
/* `residual` may be 0. */
value embedding(module at, value ids, value table, value residual);
value positions(module at, value ids);

value cross_entropy(module at, value logits, value targets);
/* The loss of the logits x * table^T + bias. `bias` may be 0. */
value linear_cross_entropy(module at, value x, value table, value bias, value targets);

#endif
