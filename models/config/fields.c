/* The configurations of GPT-2, BERT, ViT and ResNet, with the defaults that transformers gives each, and that
 * of the models that it lacks. */
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "models/config/architecture.h"
#include "models/families/families.h"

#define USUAL_IMAGE_SIDE 224
#define USUAL_MASK_ID 103

static void refuse_other_attention(config file)
{
    config_require_flag(file, "add_cross_attention", false);
    config_require_empty(file, "pruned_heads");
}

/* GPT-2's sizes may also go by the names of other models. */
static void gpt2_count(config file, const char *key, const char *alias, int64_t *field, int64_t usual,
                       int64_t largest)
{
    config_count(file, key, field, usual, largest);
    if (config_get(file, alias)) {
        config_count(file, alias, field, usual, largest);
    }
}

void gpt2_fields(config file, model_settings *settings)
{
    bool is_tied = !settings->has_own_head;
    config_count(file, "vocab_size", &settings->vocabulary, 50257, MOST_LABELS);
    gpt2_count(file, "n_positions", "max_position_embeddings", &settings->context, 1024, MOST_POSITIONS);
    gpt2_count(file, "n_embd", "hidden_size", &settings->width, 768, MOST_FEATURES);
    gpt2_count(file, "n_layer", "num_hidden_layers", &settings->layers, 12, MOST_LAYERS);
    gpt2_count(file, "n_head", "num_attention_heads", &settings->heads, 12, MOST_FEATURES);
    config_count(file, "n_inner", &settings->inner_width, 4 * settings->width, MOST_FEATURES);
    config_activation(file, "activation_function", &settings->activation, ACTIVATION_GELU_TANH);
    config_positive(file, "layer_norm_epsilon", &settings->norm_epsilon, 1e-5);
    config_positive(file, "initializer_range", &settings->weight_deviation, 0.02);
    config_probability(file, "resid_pdrop", &settings->dropout, 0.1);
    config_probability(file, "embd_pdrop", &settings->embedding_dropout, 0.1);
    config_probability(file, "attn_pdrop", &settings->attention_dropout, 0.1);
    config_flag(file, "tie_word_embeddings", &is_tied, true);
    settings->has_own_head = !is_tied;
    config_require_flag(file, "scale_attn_weights", true);
    config_require_flag(file, "scale_attn_by_inverse_layer_idx", false);
    config_require_flag(file, "is_causal", true);
    refuse_other_attention(file);
}

static void encoder_fields(config file, model_settings *settings, double usual_dropout)
{
    config_count(file, "hidden_size", &settings->width, 768, MOST_FEATURES);
    config_count(file, "intermediate_size", &settings->inner_width, 3072, MOST_FEATURES);
    config_count(file, "num_hidden_layers", &settings->layers, 12, MOST_LAYERS);
    config_count(file, "num_attention_heads", &settings->heads, 12, MOST_FEATURES);
    config_activation(file, "hidden_act", &settings->activation, ACTIVATION_GELU);
    config_positive(file, "layer_norm_eps", &settings->norm_epsilon, 1e-12);
    config_positive(file, "initializer_range", &settings->weight_deviation, 0.02);
    config_probability(file, "hidden_dropout_prob", &settings->dropout, usual_dropout);
    config_probability(file, "attention_probs_dropout_prob", &settings->attention_dropout, usual_dropout);
    config_require_flag(file, "is_decoder", false);
    config_require_flag(file, "is_causal", false);
    refuse_other_attention(file);
}

void bert_fields(config file, model_settings *settings)
{
    encoder_fields(file, settings, 0.1);
    config_count(file, "vocab_size", &settings->vocabulary, 30522, MOST_LABELS);
    config_count(file, "max_position_embeddings", &settings->context, 512, MOST_POSITIONS);
    config_count(file, "type_vocab_size", &settings->token_types, 2, MOST_FEATURES);
    int64_t last_id = settings->vocabulary - 1;
    config_index(file, "mask_token_id", &settings->mask_id, size_min(USUAL_MASK_ID, last_id), last_id);
    config_require_text(file, "position_embedding_type", "absolute");
    bool is_tied = !settings->has_own_head;
    config_flag(file, "tie_word_embeddings", &is_tied, true);
    settings->has_own_head = !is_tied;
    config_padding(file, settings, 0);
    settings->has_query_bias = true;
}

/* A height and a width, or one number for both. */
static void sides_field(config file, const char *key, int64_t sides[2], int64_t usual)
{
    if (file.is_writing ? sides[0] != sides[1] : json_array_size(config_get(file, key)) == 2) {
        config_counts(file, key, sides, 2, MOST_PIXELS);
    } else {
        config_count(file, key, &sides[0], usual, MOST_PIXELS);
        sides[1] = sides[0];
    }
}

static void image_size_field(config file, model_settings *settings, int64_t usual)
{
    int64_t sides[2] = {settings->image_height, settings->image_width};
    sides_field(file, "image_size", sides, usual);
    settings->image_height = sides[0];
    settings->image_width = sides[1];
}

void vit_fields(config file, model_settings *settings)
{
    encoder_fields(file, settings, 0);
    image_size_field(file, settings, USUAL_IMAGE_SIDE);
    int64_t patch[2] = {settings->patch, settings->patch};
    sides_field(file, "patch_size", patch, 16);
    if (patch[0] != patch[1]) {
        config_refuse(file, "patch_size");
    }
    settings->patch = patch[0];
    config_count(file, "num_channels", &settings->channels, 3, MOST_PIXELS);
    config_count(file, "head_dim", &settings->head_features, 0, MOST_FEATURES);
    config_flag(file, "qkv_bias", &settings->has_query_bias, true);
    config_classes(file, &settings->classes);
}

static void stage_fields(config file, model_settings *settings)
{
    int64_t blocks[RESNET_STAGES] = {3, 4, 6, 3};
    int64_t channels[RESNET_STAGES] = {256, 512, 1024, 2048};
    for (int stage = 0; file.is_writing && stage < RESNET_STAGES; stage++) {
        blocks[stage] = stage_block_count(settings, stage);
        channels[stage] = blocks[stage] > 0 ? resnet_stage_channels(settings, stage) : 0;
    }
    config_counts(file, "depths", blocks, RESNET_STAGES, MOST_BLOCKS);
    config_counts(file, "hidden_sizes", channels, RESNET_STAGES, MOST_FEATURES);
    for (int stage = 0; stage < RESNET_STAGES; stage++) {
        if ((blocks[stage] == 0) != (channels[stage] == 0)) {
            config_fail(file, "\"depths\" and \"hidden_sizes\" differ in length");
        }
    }
    memcpy(settings->stage_blocks, blocks, sizeof blocks);
    memcpy(settings->stage_channels, channels, sizeof channels);
}

void resnet_fields(config file, model_settings *settings)
{
    if (file.is_writing) {
        config_put(file, "layer_type", json_string(settings->has_bottlenecks ? "bottleneck" : "basic"));
    } else {
        settings->has_bottlenecks = !text_equal(config_text(file, "layer_type", ""), "basic");
        settings->image_height = settings->image_width = USUAL_IMAGE_SIDE;
    }
    if (settings->has_bottlenecks) {
        config_require_text(file, "layer_type", "bottleneck");
    }
    config_count(file, "num_channels", &settings->channels, 3, MOST_PIXELS);
    config_count(file, "embedding_size", &settings->width, 64, MOST_FEATURES);
    stage_fields(file, settings);
    config_flag(file, "downsample_in_first_stage", &settings->strides_in_first_stage, false);
    config_flag(file, "downsample_in_bottleneck", &settings->strides_before_bottleneck, false);
    config_require_text(file, "hidden_act", "relu");
    config_classes(file, &settings->classes);
}

void native_fields(config file, model_settings *settings)
{
    config_count(file, "layers", &settings->layers, settings->layers, MOST_LAYERS);
    config_count(file, "blocks", &settings->blocks, settings->blocks, MOST_BLOCKS);
    config_count(file, "width", &settings->width, settings->width, MOST_FEATURES);
    config_probability(file, "dropout", &settings->dropout, settings->dropout);
    if (settings->vocabulary > 0) {
        config_count(file, "vocab_size", &settings->vocabulary, settings->vocabulary, MOST_LABELS);
        return;
    }
    image_size_field(file, settings, settings->image_height);
    config_count(file, "num_channels", &settings->channels, settings->channels, MOST_PIXELS);
    config_classes(file, &settings->classes);
}
