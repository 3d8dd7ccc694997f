/* The table of architectures, and the choice among them. */
#include "models/config/architecture.h"

#include <fnmatch.h>

#include "base/text.h"
#include "models/families/families.h"
#include "models/opened.h"

#define LLAMA_CLASSES "@(*ForCausalLM|@(Llama|Mistral|Qwen[23])Model)"

/* The last one serves all other families. */
static const hub_architecture architectures[] = {
    {"gpt2", "GPT2LMHeadModel", "GPT2?(LMHead)Model", &gpt2_family, gpt2_fields},
    {"llama", "LlamaForCausalLM", LLAMA_CLASSES, &llama_family, llama_fields},
    {"mistral", "MistralForCausalLM", LLAMA_CLASSES, &llama_family, mistral_fields},
    {"qwen2", "Qwen2ForCausalLM", LLAMA_CLASSES, &llama_family, qwen2_fields},
    {"qwen3", "Qwen3ForCausalLM", LLAMA_CLASSES, &llama_family, qwen3_fields},
    {"bert", "BertForMaskedLM", "Bert@(ForMaskedLM|ForPreTraining|Model)", &bert_family, bert_fields},
    {"resnet", "ResNetForImageClassification", "ResNet@(ForImageClassification|Backbone|Model)",
     &resnet_family, resnet_fields},
    {"vit", "ViTForImageClassification", "ViT@(ForImageClassification|ForMaskedImageModeling|Model)",
     &vit_family, vit_fields},
    {"trainrt", NULL, "*", NULL, native_fields},
};

static const hub_architecture *architecture_for_family(const model_family *family)
{
    const hub_architecture *architecture = architectures;
    while (architecture->family && architecture->family != family) {
        architecture++;
    }
    return architecture;
}

const hub_architecture *architecture_of(const model *self)
{
    const hub_architecture *named = opened_of(self)->architecture;
    return named ? named : architecture_for_family(self->family);
}

bool architecture_has_class(const hub_architecture *architecture, const char *class_name)
{
    return fnmatch(architecture->trained_classes, class_name, FNM_EXTMATCH) == 0;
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

static void check_classes(config file, const hub_architecture *architecture)
{
    const json_t *classes = config_get(file, "architectures");
    const char *other = json_string_value(classes);
    for (size_t i = 0; i < json_array_size(classes); i++) {
        other = json_string_value(json_array_get(classes, i));
        if (other && architecture_has_class(architecture, other)) {
            return;
        }
    }
    if (other && !architecture_has_class(architecture, other)) {
        config_fail(
            file,
            "\"architectures\" names %.80s, whose head trainrt does not implement; it trains a %s as %s",
            other, architecture->model_type, architecture->class_name);
    }
}

/* A tokenizer or a processor with its own code does not change the model. */
static void refuse_own_code(config file)
{
    json_t *classes = config_get(file, "auto_map");
    for (void *at = json_object_iter(classes); at; at = json_object_iter_next(classes, at)) {
        if (fnmatch("Auto*@(Tokenizer|Processor|FeatureExtractor)", json_object_iter_key(at), FNM_EXTMATCH) !=
            0) {
            config_fail(
                file,
                "\"auto_map\" gives %.60s the model's own Python code, which trainrt cannot follow; if "
                "that code changes nothing, remove the key",
                json_object_iter_key(at));
        }
    }
}

/* The keys by which transformers changes a model of any architecture. Each architecture's own are in its list
 * of fields. Any other key is one that transformers does not read, or reads only for another task. */
static void check_common_keys(config file, const hub_architecture *architecture)
{
    check_classes(file, architecture);
    refuse_own_code(file);
    quantization_check(file);
    config_require_empty(file, "per_layer_config");
    config_require_empty(file, "configuration_files");
    config_require_text(file, "transformers_weights", SINGLE_WEIGHT_FILE);
}

trainrt_status architecture_read(model *self, trainrt_error *error)
{
    trainrt_error first = {0};
    config file = {.object = self->opened->config, .error = &first};
    const hub_architecture *architecture = find_architecture(file);
    if (architecture) {
        self->opened->architecture = architecture;
        self->family = architecture->family;
        self->summary = architecture->class_name;
        if (!architecture->family) {
            start_from_built_in(file, self);
        }
        check_common_keys(file, architecture);
        architecture->fields(file, &self->settings);
        self->opened->is_tied_by_config =
            self->family && self->family->naming.embedding && !self->settings.has_own_head;
    }
    return first.status == TRAINRT_OK ? TRAINRT_OK : FAIL(error, first.status, "%s", first.message);
}
