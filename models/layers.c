/* Layers, on the graph calls of the public API. */
#include "models/layers.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

/* Expand to an array and its length, as trainrt_graph_apply takes them. */
#define LIST(type, ...) (const type[]){__VA_ARGS__}, (int32_t)COUNT_OF(((const type[]){__VA_ARGS__}))
#define INPUTS(...) LIST(value, __VA_ARGS__)
#define SETTINGS(...) LIST(trainrt_setting, __VA_ARGS__)
#define NO_SETTINGS NULL, 0

static const initializer zeros = {TRAINRT_CONSTANT, 0};
static const initializer ones = {TRAINRT_CONSTANT, 1};

module child(module parent, const char *name)
{
    text_append(parent.path, sizeof parent.path, "%s%s", parent.path[0] ? "." : "", name);
    return parent;
}

module numbered(module parent, int64_t index)
{
    text_append(parent.path, sizeof parent.path, ".%" PRId64, index);
    return parent;
}

initializer normal(double deviation)
{
    return (initializer){TRAINRT_NORMAL, deviation};
}

static trainrt_shape vector(int64_t length)
{
    return (trainrt_shape){1, {length}};
}

static trainrt_shape matrix(int64_t rows, int64_t columns)
{
    return (trainrt_shape){2, {rows, columns}};
}

static trainrt_state_options state_options(initializer first)
{
    return (trainrt_state_options){
        .size = sizeof(trainrt_state_options), .distribution = first.distribution, .scale = first.scale};
}

static value parameter(module at, const char *name, trainrt_shape shape, initializer first)
{
    module named = child(at, name);
    trainrt_state_options options = state_options(first);
    return trainrt_graph_parameter(at.graph, named.path, &shape, &options);
}

static value buffer(module at, const char *name, trainrt_shape shape, initializer first)
{
    module named = child(at, name);
    trainrt_state_options options = state_options(first);
    return trainrt_graph_buffer(at.graph, named.path, &shape, &options);
}

int64_t features_of(module at, value x)
{
    trainrt_shape shape = trainrt_graph_shape(at.graph, x);
    return shape.rank > 0 ? shape.dims[shape.rank - 1] : 0;
}

value flatten(module at, value x)
{
    trainrt_shape shape = trainrt_graph_shape(at.graph, x);
    trainrt_shape flat = matrix(shape.dims[0], 1);
    for (int32_t axis = 1; axis < shape.rank; axis++) {
        flat.dims[1] *= shape.dims[axis];
    }
    return trainrt_graph_reshape(at.graph, x, &flat);
}

value add(module at, value a, value b)
{
    return trainrt_graph_apply(at.graph, "add", at.path, INPUTS(a, b), NO_SETTINGS);
}

value relu(module at, value x)
{
    return trainrt_graph_apply(at.graph, "relu", at.path, INPUTS(x), NO_SETTINGS);
}

value gelu(module at, value x)
{
    return trainrt_graph_apply(at.graph, "gelu", at.path, INPUTS(x), NO_SETTINGS);
}

value dropout(module at, value x, double probability)
{
    if (probability == 0) {
        return x;
    }
    return trainrt_graph_apply(at.graph, "dropout", at.path, INPUTS(x),
                               SETTINGS({"probability", probability}));
}

value linear(module at, value x, linear_options options)
{
    value weight = parameter(at, "weight", matrix(options.features, features_of(at, x)), options.weight);
    value bias = parameter(at, "bias", vector(options.features), options.bias);
    return trainrt_graph_apply(at.graph, "linear", at.path, INPUTS(x, weight, bias, options.residual),
                               NO_SETTINGS);
}

value default_linear(module at, value x, int64_t features)
{
    initializer uniform = {TRAINRT_UNIFORM, 1 / sqrt((double)features_of(at, x))};
    return linear(at, x, (linear_options){.features = features, .weight = uniform, .bias = uniform});
}

value convolution(module at, value x, convolution_options options)
{
    trainrt_shape shape = {4, {options.channels, options.window, options.window, features_of(at, x)}};
    int64_t fan_out = options.channels * options.window * options.window;
    int64_t padding = options.window / 2;
    value weight = parameter(at, "weight", shape, normal(sqrt(2 / (double)fan_out)));
    value bias = options.has_bias ? parameter(at, "bias", vector(options.channels), zeros) : 0;
    return trainrt_graph_apply(at.graph, "conv2d", at.path, INPUTS(x, weight, bias),
                               SETTINGS({"stride", (double)options.stride}, {"padding", (double)padding}));
}

value max_pool(module at, value x, int64_t window, int64_t stride, int64_t padding)
{
    return trainrt_graph_apply(
        at.graph, "max_pool", at.path, INPUTS(x),
        SETTINGS({"window", (double)window}, {"stride", (double)stride}, {"padding", (double)padding}));
}

value global_average_pool(module at, value x)
{
    return trainrt_graph_apply(at.graph, "global_average_pool", at.path, INPUTS(x), NO_SETTINGS);
}

value layer_norm(module at, value x)
{
    trainrt_shape shape = vector(features_of(at, x));
    value scale = parameter(at, "weight", shape, ones);
    value bias = parameter(at, "bias", shape, zeros);
    return trainrt_graph_apply(at.graph, "layer_norm", at.path, INPUTS(x, scale, bias), NO_SETTINGS);
}

static value fused_batch_norm(module at, value x, value residual, bool has_relu)
{
    trainrt_shape shape = vector(features_of(at, x));
    value scale = parameter(at, "weight", shape, ones);
    value bias = parameter(at, "bias", shape, zeros);
    value mean = buffer(at, "running_mean", shape, zeros);
    value variance = buffer(at, "running_var", shape, ones);
    return trainrt_graph_apply(at.graph, "batch_norm", at.path,
                               INPUTS(x, scale, bias, mean, variance, residual),
                               SETTINGS({"relu", has_relu}));
}

value batch_norm(module at, value x)
{
    return fused_batch_norm(at, x, 0, false);
}

value batch_norm_relu(module at, value x, value residual)
{
    return fused_batch_norm(at, x, residual, true);
}

value embedding_table(module at, int64_t rows, int64_t features, initializer weight)
{
    return parameter(at, "weight", matrix(rows, features), weight);
}

value embedding(module at, value ids, value table, value residual)
{
    return trainrt_graph_apply(at.graph, "embedding", at.path, INPUTS(ids, table, residual), NO_SETTINGS);
}

value positions(module at, value ids)
{
    return trainrt_graph_apply(at.graph, "positions", at.path, INPUTS(ids), NO_SETTINGS);
}

value causal_attention(module at, value queries_keys_values, int64_t heads, double dropout_probability)
{
    return trainrt_graph_apply(
        at.graph, "attention", at.path, INPUTS(queries_keys_values),
        SETTINGS({"heads", (double)heads}, {"causal", 1}, {"probability", dropout_probability}));
}

value cross_entropy(module at, value logits, value targets)
{
    return trainrt_graph_apply(at.graph, "cross_entropy", at.path, INPUTS(logits, targets), NO_SETTINGS);
}

value linear_cross_entropy(module at, value x, value table, value targets)
{
    return trainrt_graph_apply(at.graph, "linear_cross_entropy", at.path, INPUTS(x, table, targets),
                               NO_SETTINGS);
}
