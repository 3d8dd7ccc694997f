/* Residual networks (He et al., 2016), with torchvision's names and initializers.
 *
 * As there, a bottleneck strides in its 3 x 3 convolution ("v1.5") unless the settings say otherwise, and a
 * shortcut that changes shape is a 1 x 1 convolution. */
#include "models/families/families.h"

#define BOTTLENECK_EXPANSION 4

int64_t resnet_stage_channels(const model_settings *settings, int stage)
{
    if (settings->stage_channels[stage] > 0) {
        return settings->stage_channels[stage];
    }
    return (settings->width << stage) * (settings->has_bottlenecks ? BOTTLENECK_EXPANSION : 1);
}

/* Without a bias, since the batch norm that follows would subtract it. */
static value convolve(module at, value x, int64_t channels, int64_t window, int64_t stride)
{
    return convolution(
        at, x,
        (convolution_options){.channels = channels, .window = window, .stride = stride, .keeps_size = true});
}

static value shortcut(module block, value x, int64_t channels, int64_t stride)
{
    if (stride == 1 && features_of(block, x) == channels) {
        return x;
    }
    module at = child(block, "downsample");
    x = convolve(numbered(at, 0), x, channels, 1, stride);
    return batch_norm(numbered(at, 1), x, (batch_norm_options){.epsilon = BATCH_NORM_EPSILON});
}

static value basic_block(module at, value x, int64_t channels, int64_t stride)
{
    value y = batch_norm_relu(child(at, "bn1"), convolve(child(at, "conv1"), x, channels, 3, stride), 0);
    y = convolve(child(at, "conv2"), y, channels, 3, 1);
    return batch_norm_relu(child(at, "bn2"), y, shortcut(at, x, channels, stride));
}

static value bottleneck_block(module at, value x, int64_t channels, int64_t stride, bool strides_first)
{
    int64_t narrow = channels / BOTTLENECK_EXPANSION;
    value y = convolve(child(at, "conv1"), x, narrow, 1, strides_first ? stride : 1);
    y = batch_norm_relu(child(at, "bn1"), y, 0);
    y = convolve(child(at, "conv2"), y, narrow, 3, strides_first ? 1 : stride);
    y = convolve(child(at, "conv3"), batch_norm_relu(child(at, "bn2"), y, 0), channels, 1, 1);
    return batch_norm_relu(child(at, "bn3"), y, shortcut(at, x, channels, stride));
}

static value stem(module root, value images, int64_t width, int64_t window, int64_t stride)
{
    value x = convolve(child(root, "conv1"), images, width, window, stride);
    return batch_norm_relu(child(root, "bn1"), x, 0);
}

/* Each stage after the first halves the sides. */
static value stages(module root, value x, const model_settings *settings)
{
    for (int stage = 0; stage_block_count(settings, stage) > 0; stage++) {
        int64_t channels = resnet_stage_channels(settings, stage);
        for (int64_t index = 0; index < stage_block_count(settings, stage); index++) {
            module at = numbered(nth_child(root, "layer", stage + 1), index);
            int64_t stride = index == 0 && (stage > 0 || settings->strides_in_first_stage) ? 2 : 1;
            x = settings->has_bottlenecks
                    ? bottleneck_block(at, x, channels, stride, settings->strides_before_bottleneck)
                    : basic_block(at, x, channels, stride);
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
    return classify(root, stages(root, x, settings), labels, settings);
}

/* Its stem shrinks each side to a quarter. */
static value resnet_loss(module root, value images, value labels, const model_settings *settings)
{
    value x = max_pool(child(root, "maxpool"), stem(root, images, settings->width, 7, 2), 3, 2, 1);
    return classify(root, stages(root, x, settings), labels, settings);
}

const model_family small_image_resnet_family = {
    .task = MODEL_LABEL, .keys = CLASSIFIER_KEYS | KEY_BLOCKS, .head = "fc", .loss = small_image_loss};
/* The stem's rules come after those of the blocks, whose names end alike. */
static const renaming resnet_names[] = {
    {"layer1.", "encoder.stages.0.layers."},
    {"layer2.", "encoder.stages.1.layers."},
    {"layer3.", "encoder.stages.2.layers."},
    {"layer4.", "encoder.stages.3.layers."},
    {".conv1", ".layer.0.convolution"},
    {".conv2", ".layer.1.convolution"},
    {".conv3", ".layer.2.convolution"},
    {".bn1", ".layer.0.normalization"},
    {".bn2", ".layer.1.normalization"},
    {".bn3", ".layer.2.normalization"},
    {".downsample.0", ".shortcut.convolution"},
    {".downsample.1", ".shortcut.normalization"},
    {"conv1.", "embedder.embedder.convolution."},
    {"bn1.", "embedder.embedder.normalization."},
    {"fc.", "classifier.1."},
    {0},
};

const model_family resnet_family = {
    .task = MODEL_LABEL,
    .keys = CLASSIFIER_KEYS | KEY_BLOCKS,
    .head = "fc",
    .loss = resnet_loss,
    .naming = {.prefix = "resnet.", .stored_names = resnet_names},
};
