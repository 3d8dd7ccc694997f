/* The table of architectures, and the choice among them. */
#include "models/hub/architecture.h"

#include "base/text.h"
#include "models/extras.h"
#include "models/family.h"

/* The stem's rules come after those of the blocks, whose names end alike. */
static const renaming resnet_names[] = {
    {"layer1.", "encoder.stages.0.layers."},
    {"layer2.", "encoder.stages.1.layers."},
    {"layer3.", "encoder.stages.2.layers."},
    {"layer4.", "encoder.stages.3.layers."},
    {".conv1", ".layer.0.convolution"},
    {".conv2", ".layer.1.convolution"},
    {".conv3", ".layer.2.convolution"},
    {".bn1", ".layer.0.normalization"},
    {".bn2", ".layer.1.normalization"},
    {".bn3", ".layer.2.normalization"},
    {".downsample.0", ".shortcut.convolution"},
    {".downsample.1", ".shortcut.normalization"},
    {"conv1.", "embedder.embedder.convolution."},
    {"bn1.", "embedder.embedder.normalization."},
    {"fc.", "classifier.1."},
    {0},
};

/* Files have the names of transformers 4, which 5 reads as well. */
static const renaming vit_names[] = {
    {"layers.", "encoder.layer."}, {"q_proj", "attention.query"},
    {"k_proj", "attention.key"},   {"v_proj", "attention.value"},
    {"o_proj", "output.dense"},    {"mlp.fc1", "intermediate.dense"},
    {"mlp.fc2", "output.dense"},   {0},
};

static const renaming older_bert_names[] = {
    {"LayerNorm.weight", "LayerNorm.gamma"},
    {"LayerNorm.bias", "LayerNorm.beta"},
    {"predictions.bias", "predictions.decoder.bias"},
    {0},
};

#define LLAMA_NAMES .prefix = "model.", .embedding = "embed_tokens.weight", .tied_head = "lm_head.weight"

/* The last one serves all other families. */
static const hub_architecture architectures[] = {
    {"gpt2", "GPT2LMHeadModel", &gpt2_family, gpt2_fields, .prefix = "transformer.",
     .embedding = "wte.weight", .tied_head = "lm_head.weight", .stores_linear_transposed = true},
    {"llama", "LlamaForCausalLM", &llama_family, llama_fields, LLAMA_NAMES},
    {"mistral", "MistralForCausalLM", &llama_family, mistral_fields, LLAMA_NAMES},
    {"qwen2", "Qwen2ForCausalLM", &llama_family, qwen2_fields, LLAMA_NAMES},
    {"qwen3", "Qwen3ForCausalLM", &llama_family, qwen3_fields, LLAMA_NAMES},
    {"bert", "BertForMaskedLM", &bert_family, bert_fields, .prefix = "bert.", .older_names = older_bert_names,
     .embedding = "embeddings.word_embeddings.weight", .tied_head = "cls.predictions.decoder.weight"},
    {"resnet", "ResNetForImageClassification", &resnet_family, resnet_fields, .prefix = "resnet.",
     .stored_names = resnet_names},
    {"vit", "ViTForImageClassification", &vit_family, vit_fields, .prefix = "vit.",
     .stored_names = vit_names},
    {"trainrt", NULL, NULL, native_fields, .prefix = ""},
};

const hub_architecture *architecture_for_family(const model_family *family)
{
    const hub_architecture *architecture = architectures;
    while (architecture->family && architecture->family != family) {
        architecture++;
    }
    return architecture;
}

static const hub_architecture *find_architecture(config file)
{
    const char *type = config_text(file, "model_type", NULL);
    char known[256] = "";
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        if (type && text_equal(architectures[i].model_type, type)) {
            return &architectures[i];
        }
        if (architectures[i].family) {
            text_append_item(known, sizeof known, architectures[i].model_type);
        }
    }
    if (type) {
        config_fail(file, "\"model_type\" is \"%.60s\", which trainrt does not implement; it has %s", type,
                    known);
    } else {
        config_fail(file,
                    "it has no \"model_type\", so it is no configuration of transformers; trainrt has %s",
                    known);
    }
    return NULL;
}

static void start_from_built_in(config file, model *self)
{
    const model *found = model_find(config_text(file, "model", ""));
    if (!found || architecture_for_family(found->family)->family) {
        config_fail(file, "\"model\" must name a built-in model that transformers lacks");
        return;
    }
    self->family = found->family;
    self->settings = found->settings;
    self->summary = found->summary;
}

trainrt_status architecture_read(model *self, trainrt_error *error)
{
    trainrt_error first = {0};
    config file = {.object = self->extras->config, .error = &first};
    const hub_architecture *architecture = find_architecture(file);
    if (architecture) {
        self->extras->architecture = architecture;
        self->family = architecture->family;
        self->summary = architecture->class_name;
        if (!architecture->family) {
            start_from_built_in(file, self);
        }
        config_refuse(file, "quantization_config");
        architecture->fields(file, &self->settings);
    }
    return first.status == TRAINRT_OK ? TRAINRT_OK : FAIL(error, first.status, "%s", first.message);
}
