/* The table of built-in models, and the inputs and outputs that they all share. */
#include "base/text.h"
#include "models/family.h"

#define IMAGES(side, channel_count, class_count)                                                             \
    .image_height = (side), .image_width = (side), .channels = (channel_count), .classes = (class_count)
#define MNIST IMAGES(28, 1, 10)
#define CIFAR_10 IMAGES(32, 3, 10)
#define IMAGENET IMAGES(224, 3, 1000)
#define GPT2_TOKENS .vocabulary = 50257, .context = 1024

static const model models[] = {
    {"mlp", "a multilayer perceptron", &mlp_family, .settings = {MNIST, .layers = 4, .width = 1024}},
    {"vgg16", "VGG-16", &vgg16_family, .settings = {IMAGENET, .width = 64, .dropout = 0.5}},
    {"resnet20", "ResNet-20, for small images", &small_image_resnet_family,
     .settings = {CIFAR_10, .width = 16, .stage_blocks = {3, 3, 3}}},
    {"resnet18", "ResNet-18", &basic_resnet_family,
     .settings = {IMAGENET, .width = 64, .stage_blocks = {2, 2, 2, 2}}},
    {"resnet34", "ResNet-34", &basic_resnet_family,
     .settings = {IMAGENET, .width = 64, .stage_blocks = {3, 4, 6, 3}}},
    {"resnet50", "ResNet-50 v1.5", &bottleneck_resnet_family,
     .settings = {IMAGENET, .width = 64, .stage_blocks = {3, 4, 6, 3}}},
    {"resnet101", "ResNet-101 v1.5", &bottleneck_resnet_family,
     .settings = {IMAGENET, .width = 64, .stage_blocks = {3, 4, 23, 3}}},
    {"resnet152", "ResNet-152 v1.5", &bottleneck_resnet_family,
     .settings = {IMAGENET, .width = 64, .stage_blocks = {3, 8, 36, 3}}},
    {"gpt2", "GPT-2", &gpt2_family, .settings = {GPT2_TOKENS, .layers = 12, .width = 768, .heads = 12}},
    {"gpt2-medium", "GPT-2 medium", &gpt2_family,
     .settings = {GPT2_TOKENS, .layers = 24, .width = 1024, .heads = 16}},
    {"gpt2-large", "GPT-2 large", &gpt2_family,
     .settings = {GPT2_TOKENS, .layers = 36, .width = 1280, .heads = 20}},
    {"gpt2-xl", "GPT-2 XL", &gpt2_family,
     .settings = {GPT2_TOKENS, .layers = 48, .width = 1600, .heads = 25}},
};

const model *model_at(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(models) ? &models[index] : NULL;
}

const model *model_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        if (text_equal(models[i].name, name)) {
            return &models[i];
        }
    }
    return NULL;
}

bool model_reads_tokens(const model *self)
{
    return self->family->reads_tokens;
}

static void add_forward_pass(trainrt_graph *graph, const model *self, int64_t batch, int64_t sequence)
{
    const model_settings *settings = &self->settings;
    trainrt_shape tokens = {2, {batch, sequence}};
    trainrt_shape images = {4, {batch, settings->image_height, settings->image_width, settings->channels}};
    trainrt_shape labels = {1, {batch}};
    bool reads_tokens = model_reads_tokens(self);
    value inputs = reads_tokens ? trainrt_graph_input(graph, MODEL_INPUTS, TRAINRT_I32, &tokens)
                                : trainrt_graph_input(graph, MODEL_INPUTS, TRAINRT_F32, &images);
    value targets = trainrt_graph_input(graph, MODEL_TARGETS, TRAINRT_I32, reads_tokens ? &tokens : &labels);

    value loss = self->family->loss((module){.graph = graph}, inputs, targets, settings);
    trainrt_graph_loss(graph, loss);
    trainrt_graph_output(graph, MODEL_CORRECT, trainrt_graph_result(graph, loss, 1));
    trainrt_graph_output(graph, MODEL_COUNT, trainrt_graph_result(graph, loss, 2));
}

trainrt_status model_build(const model *self, int64_t batch, int64_t sequence, trainrt_graph **graph,
                           trainrt_error *error)
{
    *graph = NULL;
    if (self->family->check) {
        TRY(self->family->check(&self->settings, sequence, error));
    }
    TRY(trainrt_graph_create(graph, error));
    add_forward_pass(*graph, self, batch, sequence);
    trainrt_status status = trainrt_graph_status(*graph, error);
    if (status != TRAINRT_OK) {
        trainrt_graph_destroy(*graph);
        *graph = NULL;
    }
    return status;
}
