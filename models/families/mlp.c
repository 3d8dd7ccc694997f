/* A multilayer perceptron over the pixels of an image. */
#include "models/families/families.h"

static value mlp_loss(module root, value images, value labels, const model_settings *settings)
{
    value x = images;
    for (int64_t index = 0; index < settings->layers; index++) {
        module layer = numbered(child(root, "layers"), index);
        x = relu(child(layer, "relu"), default_linear(layer, x, settings->width));
        x = dropout(child(layer, "dropout"), x, settings->dropout);
    }
    value logits = default_linear(child(root, "head"), x, settings->classes);
    return cross_entropy(child(root, "criterion"), logits, labels);
}

const model_family mlp_family = {
    .task = MODEL_LABEL,
    .keys = CLASSIFIER_KEYS | KEY_LAYERS,
    .head = "head",
    .fixes_image_size = true,
    .loss = mlp_loss,
};
