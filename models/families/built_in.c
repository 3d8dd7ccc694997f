/* The table of built-in models. */
#include "base/text.h"
#include "models/families/families.h"

#define IMAGES(side, channel_count, class_count)                                                             \
    .image_height = (side), .image_width = (side), .channels = (channel_count), .classes = (class_count)
#define MNIST IMAGES(28, 1, 10)
#define CIFAR_10 IMAGES(32, 3, 10)
#define IMAGENET IMAGES(224, 3, 1000)
#define BOTTLENECKS IMAGENET, .width = 64, .has_bottlenecks = true
#define RECURRENT .layers = 2, .width = 1500, .vocabulary = 10000, .context = 35, .dropout = 0.65

#define TRANSFORMER(layer_count, features, head_count, inner_features)                                       \
    .layers = (layer_count), .width = (features), .heads = (head_count), .inner_width = (inner_features),    \
    .weight_deviation = 0.02
#define GPT2(layer_count, features, head_count)                                                              \
    TRANSFORMER(layer_count, features, head_count, 4 * (features)),                                          \
        .vocabulary = 50257, .context = 1024, .activation = ACTIVATION_GELU_TANH, .norm_epsilon = 1e-5
#define ENCODER(layer_count, features, head_count)                                                           \
    TRANSFORMER(layer_count, features, head_count, 4 * (features)),                                          \
        .activation = ACTIVATION_GELU, .norm_epsilon = 1e-12, .has_query_bias = true
#define BERT                                                                                                 \
    .vocabulary = 30522, .context = 512, .mask_id = 103, .has_padding = true, .token_types = 2,              \
    .dropout = 0.1, .attention_dropout = 0.1
#define LLAMA .activation = ACTIVATION_SILU, .norm_epsilon = 1e-5
#define LLAMA_2                                                                                              \
    LLAMA, .vocabulary = 32000, .context = 4096, .has_own_head = true, .rotary = {.theta = 10000, .factor = 1}
#define LLAMA_3_2                                                                                            \
    LLAMA, .vocabulary = 128256, .context = 131072,                                                          \
           .rotary = {                                                                                       \
               .theta = 500000, .factor = 32, .original_context = 8192, .low_factor = 1, .high_factor = 4}

static const model models[] = {
    {"mlp", "a multilayer perceptron", &mlp_family, .settings = {MNIST, .layers = 4, .width = 1024}},
    {"vgg16", "VGG-16", &vgg16_family, .settings = {IMAGENET, .width = 64, .dropout = 0.5}},
    {"alexnet", "AlexNet", &alexnet_family, .settings = {IMAGENET, .width = 64, .dropout = 0.5}},
    {"resnet20", "ResNet-20, for small images", &small_image_resnet_family,
     .settings = {CIFAR_10, .width = 16, .stage_blocks = {3, 3, 3}}},
    {"resnet18", "ResNet-18", &resnet_family,
     .settings = {IMAGENET, .width = 64, .stage_blocks = {2, 2, 2, 2}}},
    {"resnet34", "ResNet-34", &resnet_family,
     .settings = {IMAGENET, .width = 64, .stage_blocks = {3, 4, 6, 3}}},
    {"resnet50", "ResNet-50 v1.5", &resnet_family, .settings = {BOTTLENECKS, .stage_blocks = {3, 4, 6, 3}}},
    {"resnet101", "ResNet-101 v1.5", &resnet_family,
     .settings = {BOTTLENECKS, .stage_blocks = {3, 4, 23, 3}}},
    {"resnet152", "ResNet-152 v1.5", &resnet_family,
     .settings = {BOTTLENECKS, .stage_blocks = {3, 8, 36, 3}}},
    {"densenet121", "DenseNet-121", &densenet_family,
     .settings = {IMAGENET, .width = 64, .stage_blocks = {6, 12, 24, 16}}},
    {"inception-v3", "Inception v3", &inception_family,
     .settings = {IMAGES(299, 3, 1000), .width = 32, .dropout = 0.5}},
    {"unet", "U-Net, labels pixels", &unet_family, .settings = {IMAGES(256, 3, 2), .layers = 4, .width = 64}},
    {"vit-base", "ViT-B/16", &vit_family, .settings = {IMAGENET, ENCODER(12, 768, 12), .patch = 16}},
    {"rnn", "a plain recurrent language model", &rnn_family, .settings = {RECURRENT}},
    {"lstm", "an LSTM language model", &lstm_family, .settings = {RECURRENT}},
    {"gru", "a GRU language model", &gru_family, .settings = {RECURRENT}},
    {"bert-base", "BERT base, masked tokens", &bert_family, .settings = {BERT, ENCODER(12, 768, 12)}},
    {"bert-large", "BERT large, masked tokens", &bert_family, .settings = {BERT, ENCODER(24, 1024, 16)}},
    {"gpt2", "GPT-2", &gpt2_family, .settings = {GPT2(12, 768, 12)}},
    {"gpt2-medium", "GPT-2 medium", &gpt2_family, .settings = {GPT2(24, 1024, 16)}},
    {"gpt2-large", "GPT-2 large", &gpt2_family, .settings = {GPT2(36, 1280, 20)}},
    {"gpt2-xl", "GPT-2 XL", &gpt2_family, .settings = {GPT2(48, 1600, 25)}},
    {"llama-1b", "Llama 3.2 1B", &llama_family,
     .settings = {LLAMA_3_2, TRANSFORMER(16, 2048, 32, 8192), .key_heads = 8}},
    {"llama-7b", "Llama 2 7B", &llama_family,
     .settings = {LLAMA_2, TRANSFORMER(32, 4096, 32, 11008), .key_heads = 32}},
    {"llama-70b", "Llama 2 70B", &llama_family,
     .settings = {LLAMA_2, TRANSFORMER(80, 8192, 64, 28672), .key_heads = 8}},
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
