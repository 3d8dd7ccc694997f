/* The vision transformer (Dosovitskiy et al., 2021), with the names of transformers 5. */
#include <inttypes.h>

#include "models/families/transformer.h"

/* `tokens` x width, which files hold with a batch axis before it. */
static value learnt_tokens(module at, const char *name, int64_t tokens, const model_settings *settings)
{
    return declare(at, name,
                   (state_description){.shape = matrix(tokens, settings->width),
                                       .first = normal(settings->weight_deviation),
                                       .form.shape = {3, {1, tokens, settings->width}}});
}

/* The class token and then one token for each patch, each with its position added. */
static value embed(module at, value images, const model_settings *settings)
{
    int64_t batch = trainrt_graph_shape(at.graph, images).dims[0];
    int64_t tokens =
        1 + (settings->image_height / settings->patch) * (settings->image_width / settings->patch);
    value patches = convolution(child(at, "patch_embeddings.projection"), images,
                                (convolution_options){.channels = settings->width,
                                                      .window = settings->patch,
                                                      .stride = settings->patch,
                                                      .weight = normal(settings->weight_deviation),
                                                      .has_bias = true});
    value first = repeat(child(at, "cls_tokens"), learnt_tokens(at, "cls_token", 1, settings), batch);
    value x = concat(child(at, "tokens"), INPUTS(flatten(at, first), flatten(at, patches)));
    x = reshape(at, x, (trainrt_shape){3, {batch, tokens, settings->width}});
    x = add_repeated(child(at, "positions"), x, learnt_tokens(at, "position_embeddings", tokens, settings));
    return dropout(child(at, "dropout"), x, settings->dropout);
}

static value block(module at, value x, const model_settings *settings)
{
    static const char *const names[] = {"q_proj", "k_proj", "v_proj"};
    linear_options back = projection(settings, settings->width, true);
    module attend = child(at, "attention");
    value y = layer_norm(child(at, "layernorm_before"), x, settings->norm_epsilon);
    x = join_branch(attend, "o_proj", encoder_attention(attend, y, names, settings), x, back,
                    settings->dropout);

    module mlp = child(at, "mlp");
    y = layer_norm(child(at, "layernorm_after"), x, settings->norm_epsilon);
    y = linear(child(mlp, "fc1"), y, projection(settings, settings->inner_width, true));
    y = activate(child(mlp, "activation_fn"), y, settings->activation);
    return join_branch(mlp, "fc2", y, x, back, settings->dropout);
}

static value vit_loss(module root, value images, value labels, const model_settings *settings)
{
    value x = embed(child(root, "embeddings"), images, settings);
    for (int64_t index = 0; index < settings->layers; index++) {
        x = block(numbered(child(root, "layers"), index), x, settings);
    }
    /* Only the class token is used, so only it is normalised. */
    x = first_features(child(root, "class_token"), flatten(root, x), settings->width);
    x = layer_norm(child(root, "layernorm"), x, settings->norm_epsilon);
    linear_options head = {.features = settings->classes, .weight = normal(settings->weight_deviation)};
    return cross_entropy(child(root, "criterion"), linear(child(root, "classifier"), x, head), labels);
}

static trainrt_status vit_check(const model_settings *settings, trainrt_error *error)
{
    if (settings->patch > settings->image_height || settings->patch > settings->image_width) {
        return FAIL(error, TRAINRT_INVALID,
                    "patch=%" PRId64 " is larger than the images, which are %" PRId64 " x %" PRId64,
                    settings->patch, settings->image_height, settings->image_width);
    }
    return transformer_check(settings, error);
}

/* Files have the names of transformers 4, which 5 reads as well. */
static const renaming vit_names[] = {
    {"layers.", "encoder.layer."}, {"q_proj", "attention.query"},
    {"k_proj", "attention.key"},   {"v_proj", "attention.value"},
    {"o_proj", "output.dense"},    {"mlp.fc1", "intermediate.dense"},
    {"mlp.fc2", "output.dense"},   {0},
};

const model_family vit_family = {
    .task = MODEL_LABEL,
    .keys = TRANSFORMER_KEYS | CLASSIFIER_KEYS | KEY_PATCH,
    .head = "classifier",
    .fixes_image_size = true,
    .check = vit_check,
    .loss = vit_loss,
    .naming = {.prefix = "vit.", .stored_names = vit_names},
};
