/* DenseNet (Huang et al., 2017), with torchvision's names and initializers. Each layer adds half the width in
 * channels to all that came before it in its block. */
#include <math.h>

#include "base/size.h"
#include "models/families/families.h"

#define BOTTLENECK_PER_GROWTH 4

/* From He's normal distribution by fan-in. */
static value convolve(module at, value x, int64_t channels, int64_t window, int64_t stride)
{
    initializer first = normal(sqrt(2 / (double)(window * window * features_of(at, x))));
    return convolution(
        at, x,
        (convolution_options){
            .channels = channels, .window = window, .stride = stride, .keeps_size = true, .weight = first});
}

static value dense_layer(module at, value x, const model_settings *settings)
{
    int64_t growth = size_divide_up(settings->width, 2);
    value y = batch_norm_relu(child(at, "norm1"), x, 0);
    y = convolve(child(at, "conv1"), y, BOTTLENECK_PER_GROWTH * growth, 1, 1);
    y = convolve(child(at, "conv2"), batch_norm_relu(child(at, "norm2"), y, 0), growth, 3, 1);
    y = dropout(child(at, "dropout"), y, settings->dropout);
    return concat(child(at, "concat"), INPUTS(x, y));
}

/* Halves the channels, and the sides if they are long enough. */
static value transition(module at, value x)
{
    x = convolve(child(at, "conv"), batch_norm_relu(child(at, "norm"), x, 0), features_of(at, x) / 2, 1, 1);
    return shorter_side(at, x) >= 2 ? average_pool(child(at, "pool"), x, 2, 2, 0) : x;
}

static value features(module at, value images, const model_settings *settings)
{
    value x = convolve(child(at, "conv0"), images, settings->width, 7, 2);
    x = max_pool(child(at, "pool0"), batch_norm_relu(child(at, "norm0"), x, 0), 3, 2, 1);
    for (int stage = 0; stage_block_count(settings, stage) > 0; stage++) {
        x = stage > 0 ? transition(nth_child(at, "transition", stage), x) : x;
        module block = nth_child(at, "denseblock", stage + 1);
        for (int64_t layer = 1; layer <= stage_block_count(settings, stage); layer++) {
            x = dense_layer(nth_child(block, "denselayer", layer), x, settings);
        }
    }
    return batch_norm_relu(child(at, "norm5"), x, 0);
}

static value densenet_loss(module root, value images, value labels, const model_settings *settings)
{
    value x =
        global_average_pool(child(root, "avgpool"), features(child(root, "features"), images, settings));
    linear_options head = {.features = settings->classes, .weight = by_fan_in(features_of(root, x))};
    return cross_entropy(child(root, "criterion"), linear(child(root, "classifier"), x, head), labels);
}

const model_family densenet_family = {
    .task = MODEL_LABEL,
    .keys = CLASSIFIER_KEYS | KEY_BLOCKS,
    .head = "classifier",
    .loss = densenet_loss,
};
