/* The configurations of Llama, Mistral, Qwen2 and Qwen3, with the defaults that transformers gives each. */
#include "base/text.h"
#include "models/config/architecture.h"
#include "models/families/transformer.h"
#include "models/hub/document.h"

#define USUAL_THETA 10000
#define USUAL_WINDOW 4096
#define USUAL_FULL_LAYERS 28

static const char *rotary_kind(const rotary_settings *rotary)
{
    if (rotary->original_context > 0) {
        return "llama3";
    }
    return rotary->factor != 1 ? "linear" : "default";
}

static void scaling_fields(config scaling, const char *kind, model_settings *settings)
{
    rotary_settings *rotary = &settings->rotary;
    if (!text_equal(kind, "default")) {
        config_positive(scaling, "factor", &rotary->factor, 0);
    }
    if (text_equal(kind, "llama3")) {
        config_count(scaling, "original_max_position_embeddings", &rotary->original_context,
                     settings->context, MOST_POSITIONS);
        config_positive(scaling, "low_freq_factor", &rotary->low_factor, 0);
        config_positive(scaling, "high_freq_factor", &rotary->high_factor, 0);
        if (rotary->high_factor <= rotary->low_factor) {
            config_fail(scaling, "\"high_freq_factor\" must be above \"low_freq_factor\"");
        }
    }
}

static void require_whole_rotation(config file)
{
    if (json_number_value(config_get(file, "partial_rotary_factor")) != 1) {
        config_refuse(file, "partial_rotary_factor");
    }
}

/* Settings that differ by the kind of layer are objects of their own. */
static void require_one_rotation(config file, const char *key)
{
    json_t *found = config_get(file, key);
    bool is_one = json_is_object(found);
    for (void *at = json_object_iter(found); at; at = json_object_iter_next(found, at)) {
        const json_t *item = json_object_iter_value(at);
        is_one = is_one && (!json_is_object(item) || json_object_get(item, JSON_SPECIAL_FLOAT_KEY));
    }
    if (!is_one) {
        config_refuse(file, key);
    }
}

/* transformers 4 has "rope_theta" and "rope_scaling"; 5 has both in "rope_parameters", which a "rope_scaling"
 * that is not empty replaces. */
static void read_rotary(config file, model_settings *settings)
{
    const json_t *older = config_get(file, "rope_scaling");
    bool has_older = older && (!json_is_object(older) || json_object_size(older) > 0);
    const char *key = has_older ? "rope_scaling" : "rope_parameters";
    config scaling = {.object = config_get(file, key), .error = file.error};
    require_one_rotation(file, key);
    rotary_settings *rotary = &settings->rotary;
    *rotary = (rotary_settings){.factor = 1};
    config_positive(file, "rope_theta", &rotary->theta, USUAL_THETA);
    config_positive(scaling, "rope_theta", &rotary->theta, rotary->theta);
    const char *kind = config_text(scaling, "rope_type", config_text(scaling, "type", "default"));
    if (!text_equal(kind, "default") && !text_equal(kind, "linear") && !text_equal(kind, "llama3")) {
        config_fail(
            file,
            "\"%s\" is of the kind \"%.60s\", which trainrt does not implement; it has linear and llama3",
            key, kind);
    }
    scaling_fields(scaling, kind, settings);
    if (rotary->original_context > 0) {
        config_count(file, "original_max_position_embeddings", &rotary->original_context,
                     rotary->original_context, MOST_POSITIONS);
    }
    require_whole_rotation(file);
    require_whole_rotation(scaling);
}

static void write_rotary(config file, model_settings *settings)
{
    const char *kind = rotary_kind(&settings->rotary);
    config parameters = {json_pack("{ss}", "rope_type", kind), .is_writing = true, .error = file.error};
    scaling_fields(parameters, kind, settings);
    config_positive(file, "rope_theta", &settings->rotary.theta, 0);
    config_put(file, "rope_scaling",
               text_equal(kind, "default") ? json_null() : json_deep_copy(parameters.object));
    config_positive(parameters, "rope_theta", &settings->rotary.theta, 0);
    config_put(file, "rope_parameters", parameters.object);
}

/* What the four have in common, given the defaults in which they differ. */
static void shared_fields(config file, model_settings *settings, model_settings usual)
{
    if (file.is_writing) {
        settings->key_heads = key_heads_of(settings);
        settings->head_features = head_features_of(settings);
    }
    bool has_null_key_heads = json_is_null(json_object_get(file.object, "num_key_value_heads"));
    bool is_tied = !settings->has_own_head;
    config_count(file, "vocab_size", &settings->vocabulary, usual.vocabulary, MOST_LABELS);
    config_count(file, "max_position_embeddings", &settings->context, usual.context, MOST_POSITIONS);
    config_count(file, "hidden_size", &settings->width, 4096, MOST_FEATURES);
    config_count(file, "intermediate_size", &settings->inner_width, usual.inner_width, MOST_FEATURES);
    config_count(file, "num_hidden_layers", &settings->layers, 32, MOST_LAYERS);
    config_count(file, "num_attention_heads", &settings->heads, 32, MOST_FEATURES);
    config_count(file, "num_key_value_heads", &settings->key_heads,
                 usual.key_heads == 0 || has_null_key_heads ? settings->heads : usual.key_heads,
                 MOST_FEATURES);
    config_count(file, "head_dim", &settings->head_features, usual.head_features, MOST_FEATURES);
    config_activation(file, "hidden_act", &settings->activation, ACTIVATION_SILU);
    config_positive(file, "rms_norm_eps", &settings->norm_epsilon, 1e-6);
    config_positive(file, "initializer_range", &settings->weight_deviation, 0.02);
    config_probability(file, "attention_dropout", &settings->attention_dropout, 0);
    config_flag(file, "tie_word_embeddings", &is_tied, false);
    config_require_flag(file, "is_causal", true);
    config_padding(file, settings, -1);
    settings->has_own_head = !is_tied;
    settings->dropout = settings->attention_dropout;
    (file.is_writing ? write_rotary : read_rotary)(file, settings);
}

static void attention_bias_field(config file, model_settings *settings)
{
    config_flag(file, "attention_bias", &settings->has_query_bias, false);
    settings->has_output_bias = settings->has_query_bias;
}

void llama_fields(config file, model_settings *settings)
{
    shared_fields(file, settings,
                  (model_settings){.vocabulary = 32000, .context = 2048, .inner_width = 11008});
    attention_bias_field(file, settings);
    config_flag(file, "mlp_bias", &settings->has_inner_bias, false);
}

/* A window that is absent has the usual size, and one that is null is off. */
static void read_window(config file, model_settings *settings)
{
    bool is_off = json_is_null(json_object_get(file.object, "sliding_window"));
    config_count(file, "sliding_window", &settings->sliding_window, is_off ? 0 : USUAL_WINDOW,
                 MOST_POSITIONS);
}

void mistral_fields(config file, model_settings *settings)
{
    shared_fields(
        file, settings,
        (model_settings){.vocabulary = 32000, .context = 131072, .inner_width = 14336, .key_heads = 8});
    config_refuse(file, "layer_types");
    if (!file.is_writing) {
        read_window(file, settings);
    }
}

static const char *layer_type(const model_settings *settings, int64_t layer)
{
    bool slides = settings->sliding_window > 0 && layer >= settings->first_window_layer;
    return slides ? "sliding_attention" : "full_attention";
}

static bool has_layer_type(const json_t *types, int64_t layer, const char *type)
{
    const char *found = json_string_value(json_array_get(types, (size_t)layer));
    return found && text_equal(found, type);
}

static void read_layer_types(config file, const json_t *types, model_settings *settings)
{
    settings->first_window_layer = 0;
    while (has_layer_type(types, settings->first_window_layer, "full_attention")) {
        settings->first_window_layer++;
    }
    for (int64_t layer = 0; layer < settings->layers; layer++) {
        if (!has_layer_type(types, layer, layer_type(settings, layer))) {
            config_fail(file,
                        "trainrt implements \"layer_types\" only as one entry for each layer: some "
                        "\"full_attention\" and then, with \"use_sliding_window\", \"sliding_attention\"");
        }
    }
}

static json_t *list_of_layer_types(const model_settings *settings)
{
    json_t *types = json_array();
    for (int64_t layer = 0; layer < settings->layers; layer++) {
        if (json_array_append_new(types, json_string(layer_type(settings, layer))) != 0) {
            json_decref(types);
            return NULL;
        }
    }
    return types;
}

static void qwen_fields(config file, model_settings *settings, int64_t usual_head_features)
{
    shared_fields(file, settings,
                  (model_settings){.vocabulary = 151936,
                                   .context = 32768,
                                   .inner_width = 22016,
                                   .key_heads = 32,
                                   .head_features = usual_head_features});
    if (file.is_writing) {
        config_put(file, "layer_types", list_of_layer_types(settings));
        return;
    }
    bool slides = false;
    config_flag(file, "use_sliding_window", &slides, false);
    if (slides) {
        read_window(file, settings);
        config_index(file, "max_window_layers", &settings->first_window_layer, USUAL_FULL_LAYERS,
                     MOST_LAYERS);
    }
    const json_t *types = config_get(file, "layer_types");
    if (types) {
        read_layer_types(file, types, settings);
    }
}

void qwen2_fields(config file, model_settings *settings)
{
    qwen_fields(file, settings, 0);
    settings->has_query_bias = true;
}

void qwen3_fields(config file, model_settings *settings)
{
    qwen_fields(file, settings, 128);
    attention_bias_field(file, settings);
    settings->has_head_norm = true;
}
