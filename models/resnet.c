/* Residual networks (He et al., 2016), with torchvision's names and first values.
 *
 * As there, a bottleneck strides in its 3 x 3 convolution ("v1.5"), and a shortcut that changes shape is a 1
 * x 1 convolution. */
#include "models/family.h"

#define BOTTLENECK_EXPANSION 4

typedef value residual_block(module at, value x, int64_t width, int64_t stride);

static const char *const stage_names[RESNET_STAGES] = {"layer1", "layer2", "layer3", "layer4"};

/* Without a bias, since the batch norm that follows would subtract it. */
static value convolve(module at, value x, int64_t channels, int64_t window, int64_t stride)
{
    return convolution(at, x,
                       (convolution_options){.channels = channels, .window = window, .stride = stride});
}

static value shortcut(module block, value x, int64_t channels, int64_t stride)
{
    if (stride == 1 && features_of(block, x) == channels) {
        return x;
    }
    module at = child(block, "downsample");
    return batch_norm(numbered(at, 1), convolve(numbered(at, 0), x, channels, 1, stride));
}

static value basic_block(module at, value x, int64_t width, int64_t stride)
{
    value y = batch_norm_relu(child(at, "bn1"), convolve(child(at, "conv1"), x, width, 3, stride), 0);
    y = convolve(child(at, "conv2"), y, width, 3, 1);
    return batch_norm_relu(child(at, "bn2"), y, shortcut(at, x, width, stride));
}

static value bottleneck_block(module at, value x, int64_t width, int64_t stride)
{
    int64_t channels = width * BOTTLENECK_EXPANSION;
    value y = batch_norm_relu(child(at, "bn1"), convolve(child(at, "conv1"), x, width, 1, 1), 0);
    y = batch_norm_relu(child(at, "bn2"), convolve(child(at, "conv2"), y, width, 3, stride), 0);
    y = convolve(child(at, "conv3"), y, channels, 1, 1);
    return batch_norm_relu(child(at, "bn3"), y, shortcut(at, x, channels, stride));
}

static value stem(module root, value images, int64_t width, int64_t window, int64_t stride)
{
    value x = convolve(child(root, "conv1"), images, width, window, stride);
    return batch_norm_relu(child(root, "bn1"), x, 0);
}

/* Shrinks each side to a quarter. */
static value large_image_stem(module root, value images, int64_t width)
{
    return max_pool(child(root, "maxpool"), stem(root, images, width, 7, 2), 3, 2, 1);
}

/* Each stage after the first halves the sides and doubles the width. */
static value stages(module root, value x, residual_block *block, const model_settings *settings)
{
    for (int stage = 0; stage < RESNET_STAGES && settings->stage_blocks[stage] > 0; stage++) {
        int64_t blocks = settings->blocks > 0 ? settings->blocks : settings->stage_blocks[stage];
        for (int64_t index = 0; index < blocks; index++) {
            int64_t stride = stage > 0 && index == 0 ? 2 : 1;
            x = block(numbered(child(root, stage_names[stage]), index), x, settings->width << stage, stride);
        }
    }
    return x;
}

static value classify(module root, value x, value labels, const model_settings *settings)
{
    x = dropout(child(root, "dropout"), global_average_pool(child(root, "avgpool"), x), settings->dropout);
    value logits = default_linear(child(root, "fc"), x, settings->classes);
    return cross_entropy(child(root, "criterion"), logits, labels);
}

static value small_image_loss(module root, value images, value labels, const model_settings *settings)
{
    value x = stem(root, images, settings->width, 3, 1);
    return classify(root, stages(root, x, basic_block, settings), labels, settings);
}

static value basic_loss(module root, value images, value labels, const model_settings *settings)
{
    value x = large_image_stem(root, images, settings->width);
    return classify(root, stages(root, x, basic_block, settings), labels, settings);
}

static value bottleneck_loss(module root, value images, value labels, const model_settings *settings)
{
    value x = large_image_stem(root, images, settings->width);
    return classify(root, stages(root, x, bottleneck_block, settings), labels, settings);
}

const model_family small_image_resnet_family = {.keys = CLASSIFIER_KEYS | KEY_BLOCKS,
                                                .loss = small_image_loss};
const model_family basic_resnet_family = {.keys = CLASSIFIER_KEYS | KEY_BLOCKS, .loss = basic_loss};
const model_family bottleneck_resnet_family = {.keys = CLASSIFIER_KEYS | KEY_BLOCKS, .loss = bottleneck_loss};
