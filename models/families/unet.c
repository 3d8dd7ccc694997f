/* U-Net (Ronneberger et al., 2015) in today's usual form, with padded convolutions and batch norm. It gives
 * a label to every pixel. */
#include <inttypes.h>

#include "models/families/families.h"

#define MOST_LEVELS 16

static value convolve_twice(module at, value x, int64_t channels)
{
    convolution_options options = {.channels = channels, .window = 3, .keeps_size = true};
    x = batch_norm_relu(child(at, "bn1"), convolution(child(at, "conv1"), x, options), 0);
    return batch_norm_relu(child(at, "bn2"), convolution(child(at, "conv2"), x, options), 0);
}

/* A level passes its features to the one below, at half the size, and joins what comes back to them. */
static value level(module root, value x, int64_t depth, const model_settings *settings)
{
    int64_t channels = settings->width << depth;
    module down = numbered(child(root, "down"), depth);
    x = convolve_twice(down, x, channels);
    if (depth == settings->layers) {
        return x;
    }
    module up = numbered(child(root, "up"), depth);
    value below = level(root, max_pool(child(down, "pool"), x, 2, 2, 0), depth + 1, settings);
    below = up_convolution(numbered(child(root, "upsample"), depth), below, channels);
    return convolve_twice(up, concat(child(up, "concat"), INPUTS(x, below)), channels);
}

static value unet_loss(module root, value images, value labels, const model_settings *settings)
{
    initializer first = by_fan_in(settings->width);
    convolution_options head = {
        .channels = settings->classes, .window = 1, .weight = first, .bias = first, .has_bias = true};
    value logits = convolution(child(root, "head"), level(root, images, 0, settings), head);
    return cross_entropy(child(root, "criterion"), logits, labels);
}

static trainrt_status unet_check(const model_settings *settings, trainrt_error *error)
{
    if (settings->layers > MOST_LEVELS ||
        (settings->image_height | settings->image_width) % (INT64_C(1) << settings->layers) != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "images of %" PRId64 " x %" PRId64 " cannot be halved evenly %" PRId64
                    " times; resize them, or set fewer layers",
                    settings->image_height, settings->image_width, settings->layers);
    }
    return TRAINRT_OK;
}

const model_family unet_family = {
    .task = MODEL_PIXEL_LABELS,
    .keys = IMAGE_KEYS | KEY_LAYERS,
    .head = "head",
    .check = unet_check,
    .loss = unet_loss,
};
