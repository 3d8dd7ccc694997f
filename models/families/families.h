/* The families of models, and what their files share. */
#ifndef MODELS_FAMILIES_FAMILIES_H
#define MODELS_FAMILIES_FAMILIES_H

#include "models/family.h"
#include "models/graph/layers.h"

extern const model_family alexnet_family;
extern const model_family bert_family;
extern const model_family densenet_family;
extern const model_family gpt2_family;
extern const model_family gru_family;
extern const model_family inception_family;
extern const model_family llama_family;
extern const model_family lstm_family;
extern const model_family mlp_family;
extern const model_family resnet_family;
extern const model_family rnn_family;
extern const model_family small_image_resnet_family;
extern const model_family unet_family;
extern const model_family vgg16_family;
extern const model_family vit_family;

/* The channels that a stage of a residual network gives. */
int64_t resnet_stage_channels(const model_settings *settings, int stage);

#endif
