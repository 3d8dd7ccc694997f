/* Inception v3 (Szegedy et al., 2016) with its auxiliary classifier, under torchvision's names.
 *
 * The channel counts here are those of the standard width of 32, and are scaled to the model's. */
#include <inttypes.h>

#include "base/size.h"
#include "models/families/families.h"

#define STANDARD_WIDTH 32
#define SMALLEST_SIDE 75
#define NORM_EPSILON 1e-3
#define WEIGHT_DEVIATION 0.1
#define AUXILIARY_WEIGHT 0.4
#define AUXILIARY_WINDOW 5
#define AUXILIARY_CONVOLUTION_DEVIATION 0.01
#define AUXILIARY_HEAD_DEVIATION 0.001

/* A block of the network, with the width that scales its channels. */
typedef struct {
    module at;
    int64_t width;
} block;

/* A convolution, a batch norm and a ReLU. */
static value unit(block in, const char *name, value x, convolution_options options)
{
    module at = child(in.at, name);
    options.channels = size_divide_up(options.channels * in.width, STANDARD_WIDTH);
    options.weight = options.weight.scale > 0 ? options.weight : normal(WEIGHT_DEVIATION);
    x = convolution(child(at, "conv"), x, options);
    return batch_norm(child(at, "bn"), x, (batch_norm_options){.epsilon = NORM_EPSILON, .has_relu = true});
}

static value padded(block in, const char *name, value x, int64_t channels, int64_t height, int64_t width)
{
    return unit(in, name, x,
                (convolution_options){
                    .channels = channels, .window = height, .window_width = width, .keeps_size = true});
}

static value pointwise(block in, const char *name, value x, int64_t channels)
{
    return padded(in, name, x, channels, 1, 1);
}

/* 3 x 3, without padding. */
static value shrinking(block in, const char *name, value x, int64_t channels, int64_t stride)
{
    return unit(in, name, x, (convolution_options){.channels = channels, .window = 3, .stride = stride});
}

static value pooled_branch(block in, value x, int64_t channels)
{
    return pointwise(in, "branch_pool", average_pool(child(in.at, "pool"), x, 3, 1, 1), channels);
}

static value halved(block in, const char *name, value x)
{
    return max_pool(child(in.at, name), x, 3, 2, 0);
}

static value mixed_35(block in, value x, int64_t pool_channels)
{
    value one = pointwise(in, "branch1x1", x, 64);
    value five = padded(in, "branch5x5_2", pointwise(in, "branch5x5_1", x, 48), 64, 5, 5);
    value twice = padded(in, "branch3x3dbl_2", pointwise(in, "branch3x3dbl_1", x, 64), 96, 3, 3);
    twice = padded(in, "branch3x3dbl_3", twice, 96, 3, 3);
    value pooled = pooled_branch(in, x, pool_channels);
    return concat(in.at, INPUTS(one, five, twice, pooled));
}

static value reduce_to_17(block in, value x)
{
    value once = shrinking(in, "branch3x3", x, 384, 2);
    value twice = padded(in, "branch3x3dbl_2", pointwise(in, "branch3x3dbl_1", x, 64), 96, 3, 3);
    twice = shrinking(in, "branch3x3dbl_3", twice, 96, 2);
    value pooled = halved(in, "pool", x);
    return concat(in.at, INPUTS(once, twice, pooled));
}

/* Its 7 x 7 convolutions are factored into a row and a column. */
static value mixed_17(block in, value x, int64_t inner)
{
    value one = pointwise(in, "branch1x1", x, 192);
    value seven = padded(in, "branch7x7_2", pointwise(in, "branch7x7_1", x, inner), inner, 1, 7);
    seven = padded(in, "branch7x7_3", seven, 192, 7, 1);
    value twice = padded(in, "branch7x7dbl_2", pointwise(in, "branch7x7dbl_1", x, inner), inner, 7, 1);
    twice = padded(in, "branch7x7dbl_3", twice, inner, 1, 7);
    twice = padded(in, "branch7x7dbl_4", twice, inner, 7, 1);
    twice = padded(in, "branch7x7dbl_5", twice, 192, 1, 7);
    value pooled = pooled_branch(in, x, 192);
    return concat(in.at, INPUTS(one, seven, twice, pooled));
}

static value reduce_to_8(block in, value x)
{
    value three = shrinking(in, "branch3x3_2", pointwise(in, "branch3x3_1", x, 192), 320, 2);
    value seven = padded(in, "branch7x7x3_2", pointwise(in, "branch7x7x3_1", x, 192), 192, 1, 7);
    seven = shrinking(in, "branch7x7x3_4", padded(in, "branch7x7x3_3", seven, 192, 7, 1), 192, 2);
    value pooled = halved(in, "pool", x);
    return concat(in.at, INPUTS(three, seven, pooled));
}

static value mixed_8(block in, value x)
{
    value one = pointwise(in, "branch1x1", x, 320);
    value three = pointwise(in, "branch3x3_1", x, 384);
    value three_across = padded(in, "branch3x3_2a", three, 384, 1, 3);
    value three_down = padded(in, "branch3x3_2b", three, 384, 3, 1);
    value twice = padded(in, "branch3x3dbl_2", pointwise(in, "branch3x3dbl_1", x, 448), 384, 3, 3);
    value twice_across = padded(in, "branch3x3dbl_3a", twice, 384, 1, 3);
    value twice_down = padded(in, "branch3x3dbl_3b", twice, 384, 3, 1);
    value pooled = pooled_branch(in, x, 192);
    return concat(in.at, INPUTS(one, three_across, three_down, twice_across, twice_down, pooled));
}

static value stem(block root, value x)
{
    x = shrinking(root, "Conv2d_2a_3x3", shrinking(root, "Conv2d_1a_3x3", x, 32, 2), 32, 1);
    x = halved(root, "maxpool1", padded(root, "Conv2d_2b_3x3", x, 64, 3, 3));
    x = shrinking(root, "Conv2d_4a_3x3", pointwise(root, "Conv2d_3b_1x1", x, 80), 192, 1);
    return halved(root, "maxpool2", x);
}

/* It is made for 17 x 17, which its pooling turns into 5 x 5. A smaller input is padded to fit. */
static value auxiliary_loss(block in, value x, value labels, int64_t classes)
{
    x = average_pool(child(in.at, "pool"), x, size_min(AUXILIARY_WINDOW, shorter_side(in.at, x)), 3, 0);
    x = unit(in, "conv1", pointwise(in, "conv0", x, 128),
             (convolution_options){.channels = 768,
                                   .window = AUXILIARY_WINDOW,
                                   .keeps_size = shorter_side(in.at, x) < AUXILIARY_WINDOW,
                                   .weight = normal(AUXILIARY_CONVOLUTION_DEVIATION)});
    x = global_average_pool(child(in.at, "avgpool"), x);
    linear_options head = {.features = classes, .weight = normal(AUXILIARY_HEAD_DEVIATION)};
    value loss = cross_entropy(child(in.at, "criterion"), linear(child(in.at, "fc"), x, head), labels);
    return scale(child(in.at, "weighted"), loss, AUXILIARY_WEIGHT);
}

static block block_named(block root, const char *name)
{
    return (block){child(root.at, name), root.width};
}

static value inception_loss(module root, value images, value labels, const model_settings *settings)
{
    block all = {root, settings->width};
    value x = stem(all, images);
    x = mixed_35(block_named(all, "Mixed_5b"), x, 32);
    x = mixed_35(block_named(all, "Mixed_5c"), x, 64);
    x = mixed_35(block_named(all, "Mixed_5d"), x, 64);
    x = reduce_to_17(block_named(all, "Mixed_6a"), x);
    x = mixed_17(block_named(all, "Mixed_6b"), x, 128);
    x = mixed_17(block_named(all, "Mixed_6c"), x, 160);
    x = mixed_17(block_named(all, "Mixed_6d"), x, 160);
    x = mixed_17(block_named(all, "Mixed_6e"), x, 192);
    root.build->auxiliary_loss = auxiliary_loss(block_named(all, "AuxLogits"), x, labels, settings->classes);
    x = reduce_to_8(block_named(all, "Mixed_7a"), x);
    x = mixed_8(block_named(all, "Mixed_7b"), x);
    x = mixed_8(block_named(all, "Mixed_7c"), x);
    x = dropout(child(root, "dropout"), global_average_pool(child(root, "avgpool"), x), settings->dropout);
    linear_options head = {.features = settings->classes, .weight = normal(WEIGHT_DEVIATION)};
    return cross_entropy(child(root, "criterion"), linear(child(root, "fc"), x, head), labels);
}

static trainrt_status inception_check(const model_settings *settings, trainrt_error *error)
{
    if (size_min(settings->image_height, settings->image_width) < SMALLEST_SIDE) {
        return FAIL(error, TRAINRT_INVALID,
                    "Inception needs images of at least %d x %d, not %" PRId64 " x %" PRId64, SMALLEST_SIDE,
                    SMALLEST_SIDE, settings->image_height, settings->image_width);
    }
    return TRAINRT_OK;
}

const model_family inception_family = {
    .task = MODEL_LABEL,
    .keys = CLASSIFIER_KEYS,
    .head = "fc",
    .auxiliary_head = "AuxLogits.fc",
    .check = inception_check,
    .loss = inception_loss,
};
