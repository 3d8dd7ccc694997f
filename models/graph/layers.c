/* Layers, on the graph calls of the public API. */
#include "models/graph/layers.h"

#include <math.h>

#include "base/size.h"

#define IMAGE_RANK 4

static const initializer zeros = {TRAINRT_CONSTANT, 0};
static const initializer ones = {TRAINRT_CONSTANT, 1};

int64_t features_of(module at, value x)
{
    trainrt_shape shape = trainrt_graph_shape(at.graph, x);
    return shape.rank > 0 ? shape.dims[shape.rank - 1] : 0;
}

int64_t fan_in_of(module at, value x)
{
    trainrt_shape shape = trainrt_graph_shape(at.graph, x);
    return shape.rank == IMAGE_RANK ? shape.dims[1] * shape.dims[2] * shape.dims[3] : features_of(at, x);
}

int64_t shorter_side(module at, value images)
{
    trainrt_shape shape = trainrt_graph_shape(at.graph, images);
    return size_min(shape.dims[1], shape.dims[2]);
}

value reshape(module at, value x, trainrt_shape shape)
{
    return trainrt_graph_reshape(at.graph, x, &shape);
}

value flatten(module at, value x)
{
    trainrt_shape shape = trainrt_graph_shape(at.graph, x);
    trainrt_shape flat = matrix(shape.dims[0], 1);
    for (int32_t axis = 1; axis < shape.rank; axis++) {
        flat.dims[1] *= shape.dims[axis];
    }
    return reshape(at, x, flat);
}

value concat(module at, const value *parts, int32_t count)
{
    return trainrt_graph_apply(at.graph, "concat", at.path, parts, count, NO_SETTINGS);
}

value first_features(module at, value x, int64_t count)
{
    return trainrt_graph_apply(at.graph, "slice", at.path, INPUTS(x), SETTINGS({"count", (double)count}));
}

value repeat(module at, value x, int64_t count)
{
    return trainrt_graph_apply(at.graph, "broadcast", at.path, INPUTS(x), SETTINGS({"count", (double)count}));
}

value add_repeated(module at, value x, value term)
{
    return trainrt_graph_apply(at.graph, "broadcast", at.path, INPUTS(term, x), NO_SETTINGS);
}

value add(module at, value a, value b)
{
    return trainrt_graph_apply(at.graph, "add", at.path, INPUTS(a, b), NO_SETTINGS);
}

value multiply(module at, value a, value b)
{
    return trainrt_graph_apply(at.graph, "multiply", at.path, INPUTS(a, b), NO_SETTINGS);
}

value scale(module at, value x, double factor)
{
    if (factor == 1) {
        return x;
    }
    return trainrt_graph_apply(at.graph, "scale", at.path, INPUTS(x), SETTINGS({"factor", factor}));
}

value relu(module at, value x)
{
    return activate(at, x, ACTIVATION_RELU);
}

value activate(module at, value x, model_activation activation)
{
    static const char *const ops[] = {[ACTIVATION_GELU_TANH] = "gelu",
                                      [ACTIVATION_GELU] = "gelu",
                                      [ACTIVATION_RELU] = "relu",
                                      [ACTIVATION_SILU] = "silu"};
    if (activation == ACTIVATION_GELU) {
        return trainrt_graph_apply(at.graph, ops[activation], at.path, INPUTS(x), SETTINGS({"exact", 1}));
    }
    return trainrt_graph_apply(at.graph, ops[activation], at.path, INPUTS(x), NO_SETTINGS);
}

value dropout(module at, value x, double probability)
{
    if (probability == 0) {
        return x;
    }
    return trainrt_graph_apply(at.graph, "dropout", at.path, INPUTS(x),
                               SETTINGS({"probability", probability}));
}

static value product(module at, value x, value weight, value bias, value residual)
{
    return trainrt_graph_apply(at.graph, "linear", at.path, INPUTS(x, weight, bias, residual), NO_SETTINGS);
}

static value adapter_product(module at, value x, int64_t features, initializer first, value residual)
{
    state_description description = {
        .shape = matrix(features, features_of(at, x)), .first = first, .role = ROLE_ADAPTER};
    return product(at, x, declare(at, "weight", description), 0, residual);
}

/* LoRA (Hu et al., 2021): scale * B A x + residual. B starts at zero, so training starts from the base model.
 */
static value adapt(module at, value x, int64_t features, value residual, adapter_settings adapter)
{
    x = dropout(child(at, "lora_dropout"), x, adapter.dropout);
    x = adapter_product(child(at, "lora_A"), x, adapter.rank, by_fan_in(features_of(at, x)), 0);
    x = scale(child(at, "lora_scale"), x, adapter.scale);
    return adapter_product(child(at, "lora_B"), x, features, zeros, residual);
}

/* An adapter's thin products wait for memory, while the weight's has time to read what it adds to. So of the
 * two, the adapter should write first. But backward runs in the other order, where the same holds for the
 * gradient of x. Forward decides if the result is at least as wide as x. It gains nothing if B must read a
 * residual anyway, and backward loses more if dropout's gradient, which adds to nothing, comes last. */
static bool adapter_goes_first(int64_t inputs, linear_options options, adapter_settings adapter)
{
    return options.features >= inputs && options.residual == 0 && adapter.dropout == 0;
}

value linear(module at, value x, linear_options options)
{
    adapter_settings adapter = options.is_adaptable ? adapter_at(at) : (adapter_settings){0};
    int64_t inputs = fan_in_of(at, x);
    state_description description = {.shape = matrix(options.features, inputs),
                                     .first = options.weight,
                                     .role = adapter.rank > 0 ? ROLE_ADAPTED_WEIGHT : ROLE_WEIGHT,
                                     .is_linear = true};
    trainrt_shape shape = trainrt_graph_shape(at.graph, x);
    if (shape.rank == IMAGE_RANK) {
        description.form = (stored_form){.rows = shape.dims[1] * shape.dims[2], .columns = shape.dims[3]};
        x = flatten(at, x);
    } else if (options.is_stored_transposed) {
        description.form = (stored_form){matrix(inputs, options.features), options.features, inputs};
    }
    value weight = declare(at, "weight", description);
    value bias = options.lacks_bias ? 0 : parameter(at, "bias", vector(options.features), options.bias);
    if (adapter.rank > 0 && adapter_goes_first(inputs, options, adapter)) {
        return product(at, x, weight, bias, adapt(at, x, options.features, 0, adapter));
    }
    value y = product(at, x, weight, bias, options.residual);
    return adapter.rank > 0 ? adapt(at, x, options.features, y, adapter) : y;
}

value default_linear(module at, value x, int64_t features)
{
    initializer first = by_fan_in(fan_in_of(at, x));
    return linear(at, x, (linear_options){.features = features, .weight = first, .bias = first});
}

/* `count` filters of height x width x depth. PyTorch puts the depth before the height. */
static value filters(module at, int64_t count, int64_t height, int64_t width, int64_t depth,
                     initializer first)
{
    stored_form form = {{IMAGE_RANK, {count, depth, height, width}}, height * width, depth};
    trainrt_shape shape = {IMAGE_RANK, {count, height, width, depth}};
    return declare(at, "weight", (state_description){.shape = shape, .first = first, .form = form});
}

value convolution(module at, value x, convolution_options options)
{
    int64_t height = options.window;
    int64_t width = options.window_width > 0 ? options.window_width : height;
    int64_t padding = options.keeps_size ? height / 2 : options.padding;
    int64_t padding_width = options.keeps_size ? width / 2 : options.padding;
    if (options.weight.scale == 0) {
        options.weight = normal(sqrt(2 / (double)(options.channels * height * width)));
    }
    value weight = filters(at, options.channels, height, width, features_of(at, x), options.weight);
    value bias = options.has_bias ? parameter(at, "bias", vector(options.channels), options.bias) : 0;
    return trainrt_graph_apply(at.graph, "conv2d", at.path, INPUTS(x, weight, bias),
                               SETTINGS({"stride", (double)size_max(options.stride, 1)},
                                        {"padding", (double)padding},
                                        {"padding_width", (double)padding_width}));
}

value up_convolution(module at, value x, int64_t channels)
{
    initializer first = by_fan_in(channels * 2 * 2);
    value weight = filters(at, features_of(at, x), 2, 2, channels, first);
    value bias = parameter(at, "bias", vector(channels), first);
    return trainrt_graph_apply(at.graph, "conv_transpose2d", at.path, INPUTS(x, weight, bias),
                               SETTINGS({"stride", 2}));
}

static value pool(module at, const char *op, value x, int64_t window, int64_t stride, int64_t padding)
{
    return trainrt_graph_apply(
        at.graph, op, at.path, INPUTS(x),
        SETTINGS({"window", (double)window}, {"stride", (double)stride}, {"padding", (double)padding}));
}

value max_pool(module at, value x, int64_t window, int64_t stride, int64_t padding)
{
    return pool(at, "max_pool", x, window, stride, padding);
}

value average_pool(module at, value x, int64_t window, int64_t stride, int64_t padding)
{
    return pool(at, "average_pool", x, window, stride, padding);
}

value global_average_pool(module at, value x)
{
    return trainrt_graph_apply(at.graph, "global_average_pool", at.path, INPUTS(x), NO_SETTINGS);
}

value layer_norm(module at, value x, double epsilon)
{
    trainrt_shape shape = vector(features_of(at, x));
    value weight = parameter(at, "weight", shape, ones);
    value bias = parameter(at, "bias", shape, zeros);
    return trainrt_graph_apply(at.graph, "layer_norm", at.path, INPUTS(x, weight, bias),
                               SETTINGS({"epsilon", epsilon}));
}

value rms_norm(module at, value x, double epsilon)
{
    value weight = parameter(at, "weight", vector(features_of(at, x)), ones);
    return trainrt_graph_apply(at.graph, "rms_norm", at.path, INPUTS(x, weight),
                               SETTINGS({"epsilon", epsilon}));
}

static value statistic(module at, const char *name, trainrt_shape shape, initializer first)
{
    return declare(at, name, (state_description){.shape = shape, .first = first, .role = ROLE_STATISTIC});
}

value batch_norm(module at, value x, batch_norm_options options)
{
    trainrt_shape shape = vector(features_of(at, x));
    value weight = parameter(at, "weight", shape, ones);
    value bias = parameter(at, "bias", shape, zeros);
    value mean = statistic(at, "running_mean", shape, zeros);
    value variance = statistic(at, "running_var", shape, ones);
    return trainrt_graph_apply(at.graph, "batch_norm", at.path,
                               INPUTS(x, weight, bias, mean, variance, options.residual),
                               SETTINGS({"epsilon", options.epsilon}, {"relu", options.has_relu}));
}

value batch_norm_relu(module at, value x, value residual)
{
    return batch_norm(at, x, (batch_norm_options){BATCH_NORM_EPSILON, residual, .has_relu = true});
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

value cross_entropy(module at, value logits, value targets)
{
    return trainrt_graph_apply(at.graph, "cross_entropy", at.path, INPUTS(logits, targets), NO_SETTINGS);
}

value linear_cross_entropy(module at, value x, value table, value bias, value targets)
{
    const value inputs[] = {x, table, targets, bias};
    int32_t count = (int32_t)COUNT_OF(inputs) - (bias == 0);
    return trainrt_graph_apply(at.graph, "linear_cross_entropy", at.path, inputs, count, NO_SETTINGS);
}
