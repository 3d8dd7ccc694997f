/* AlexNet (Krizhevsky, 2014), with torchvision's names and initializers.
 *
 * The classifier takes whatever the last pooling leaves, which is 6 x 6 of an image of 224 x 224. */
#include "models/families/families.h"

#define HIDDEN_LAYERS 2
#define HIDDEN_FEATURES_PER_WIDTH 64
#define POOLING_WINDOW 3

static const struct {
    int64_t width_multiple;
    int64_t window;
    int64_t stride;
    int64_t padding;
    bool pools;
} convolutions[] = {
    {1, 11, 4, 2, true}, {3, 5, 1, 2, true}, {6, 3, 1, 1, false}, {4, 3, 1, 1, false}, {4, 3, 1, 1, true},
};

static value features(module at, value x, int64_t width)
{
    int64_t index = 0;
    for (size_t i = 0; i < COUNT_OF(convolutions); i++) {
        int64_t window = convolutions[i].window;
        initializer first = by_fan_in(window * window * features_of(at, x));
        x = convolution(numbered(at, index++), x,
                        (convolution_options){.channels = width * convolutions[i].width_multiple,
                                              .window = window,
                                              .stride = convolutions[i].stride,
                                              .padding = convolutions[i].padding,
                                              .weight = first,
                                              .bias = first,
                                              .has_bias = true});
        x = relu(numbered(at, index++), x);
        if (convolutions[i].pools) {
            /* A small image runs out of pixels before the last pooling. */
            module pooling = numbered(at, index++);
            x = shorter_side(at, x) >= POOLING_WINDOW ? max_pool(pooling, x, POOLING_WINDOW, 2, 0) : x;
        }
    }
    return x;
}

static value classifier(module at, value x, const model_settings *settings)
{
    int64_t index = 0;
    for (int i = 0; i < HIDDEN_LAYERS; i++) {
        x = dropout(numbered(at, index++), x, settings->dropout);
        x = default_linear(numbered(at, index++), x, settings->width * HIDDEN_FEATURES_PER_WIDTH);
        x = relu(numbered(at, index++), x);
    }
    return default_linear(numbered(at, index), x, settings->classes);
}

static value alexnet_loss(module root, value images, value labels, const model_settings *settings)
{
    value x = features(child(root, "features"), images, settings->width);
    return cross_entropy(child(root, "criterion"), classifier(child(root, "classifier"), x, settings),
                         labels);
}

const model_family alexnet_family = {
    .task = MODEL_LABEL,
    .keys = CLASSIFIER_KEYS,
    .head = "classifier.6",
    .fixes_image_size = true,
    .loss = alexnet_loss,
};
