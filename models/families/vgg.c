/* VGG-16 (Simonyan and Zisserman, 2015), with torchvision's names and initializers.
 *
 * The classifier takes whatever the last pooling leaves, which is 7 x 7 of an image of 224 x 224. */
#include "models/families/families.h"

#define HIDDEN_LAYERS 2
#define HIDDEN_FEATURES_PER_WIDTH 64
#define LINEAR_DEVIATION 0.01

static const struct {
    int convolutions;
    int64_t width_multiple;
} stages[] = {{2, 1}, {2, 2}, {3, 4}, {3, 8}, {3, 8}};

/* A small image runs out of pixels before the last stage. */
static value halve_if_possible(module at, value x)
{
    return shorter_side(at, x) >= 2 ? max_pool(at, x, 2, 2, 0) : x;
}

static value features(module at, value x, int64_t width)
{
    int64_t index = 0;
    for (size_t stage = 0; stage < COUNT_OF(stages); stage++) {
        convolution_options options = {.channels = width * stages[stage].width_multiple,
                                       .window = 3,
                                       .keeps_size = true,
                                       .has_bias = true};
        for (int i = 0; i < stages[stage].convolutions; i++) {
            x = convolution(numbered(at, index++), x, options);
            x = relu(numbered(at, index++), x);
        }
        x = halve_if_possible(numbered(at, index++), x);
    }
    return x;
}

static value classifier(module at, value x, const model_settings *settings)
{
    int64_t index = 0;
    linear_options options = {.features = settings->width * HIDDEN_FEATURES_PER_WIDTH,
                              .weight = normal(LINEAR_DEVIATION)};
    for (int i = 0; i < HIDDEN_LAYERS; i++) {
        x = linear(numbered(at, index++), x, options);
        x = relu(numbered(at, index++), x);
        x = dropout(numbered(at, index++), x, settings->dropout);
    }
    options.features = settings->classes;
    return linear(numbered(at, index), x, options);
}

static value vgg16_loss(module root, value images, value labels, const model_settings *settings)
{
    value x = features(child(root, "features"), images, settings->width);
    value logits = classifier(child(root, "classifier"), x, settings);
    return cross_entropy(child(root, "criterion"), logits, labels);
}

const model_family vgg16_family = {
    .task = MODEL_LABEL,
    .keys = CLASSIFIER_KEYS,
    .head = "classifier.6",
    .fixes_image_size = true,
    .loss = vgg16_loss,
};
