/* Describes each class by the fields of tokenizer.json that it replaces. This follows transformers 5.17. */
#include "data/tokenizer/classes.h"

#include <stdlib.h>

#include "base/text.h"
#include "data/files/json_files.h"

#define SPACE_MARK "▁"
#define FILE_CLASS "PreTrainedTokenizerFast"
#define FEWEST_MISTRAL_FIX_TOKENS 100001

#define CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_PREFIX "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER_CASE "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER_CASE "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define QWEN2_PATTERN CONTRACTIONS "|" WORD_PREFIX "\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" SPACES
#define QWEN3_5_PATTERN                                                                                      \
    CONTRACTIONS "|" WORD_PREFIX "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES
#define MISTRAL_PATTERN                                                                                      \
    WORD_PREFIX UPPER_CASE "*" LOWER_CASE "+|" WORD_PREFIX UPPER_CASE "+" LOWER_CASE                         \
                           "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" SPACES

#define END_OF_TEXT "\"unk_token\": \"<|endoftext|>\", \"eos_token\": \"<|endoftext|>\""
#define GPT2_TOKENS "{" END_OF_TEXT ", \"bos_token\": \"<|endoftext|>\", \"pad_token\": null}"
#define NEOX_TOKENS "{" END_OF_TEXT ", \"bos_token\": \"<|endoftext|>\", \"pad_token\": \"<|padding|>\"}"
#define QWEN_TOKENS "{" END_OF_TEXT ", \"pad_token\": \"<|endoftext|>\"}"
#define SENTENCE_PIECE "\"unk_token\": \"<unk>\", \"bos_token\": \"<s>\", \"eos_token\": \"</s>\""
#define CODE_LLAMA_TOKENS                                                                                     \
    "{" SENTENCE_PIECE ", \"prefix_token\": \"▁<PRE>\", \"middle_token\": \"▁<MID>\", \"suffix_token\": " \
    "\"▁<SUF>\", \"eot_token\": \"▁<EOT>\", \"fill_token\": \"<FILL_ME>\"}"
#define GEMMA_TOKENS                                                                                         \
    "{\"unk_token\": \"<unk>\", \"bos_token\": \"<bos>\", \"eos_token\": \"<eos>\", \"pad_token\": "         \
    "\"<pad>\", \"mask_token\": \"<mask>\"}"

static json_t *byte_level(bool adds_prefix_space, bool splits)
{
    return json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space", adds_prefix_space, "use_regex",
                     splits);
}

static json_t *split(const char *regex)
{
    return json_pack("{ss ss s{ss}}", "type", "Split", "behavior", "Isolated", "pattern", "Regex", regex);
}

static json_t *sequence(json_t *first, json_t *second)
{
    return json_pack("{ss s[oo]}", "type", "Sequence", "pretokenizers", first, second);
}

static json_t *replacement(const char *sought, const char *inserted)
{
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", sought, "content", inserted);
}

static bool adds_prefix_space(const json_t *config)
{
    return json_is_true(json_object_get(config, "add_prefix_space"));
}

static json_t *pipeline_of_bytes(json_t *normalizer, json_t *pre_tokenizer)
{
    return json_pack("{so so s{} s{ss}}", "normalizer", normalizer, "pre_tokenizer", pre_tokenizer, "model",
                     "decoder", "type", "ByteLevel");
}

static json_t *build_gpt2(const json_t *config)
{
    return pipeline_of_bytes(json_null(), byte_level(adds_prefix_space(config), true));
}

static json_t *build_neox(const json_t *config)
{
    return pipeline_of_bytes(json_pack("{ss}", "type", "NFC"), byte_level(adds_prefix_space(config), true));
}

static json_t *build_qwen(const json_t *config, const char *regex)
{
    return pipeline_of_bytes(json_pack("{ss}", "type", "NFC"),
                             sequence(split(regex), byte_level(adds_prefix_space(config), false)));
}

static json_t *build_qwen2(const json_t *config)
{
    return build_qwen(config, QWEN2_PATTERN);
}

static json_t *build_qwen3_5(const json_t *config)
{
    return build_qwen(config, QWEN3_5_PATTERN);
}

/* `unknown` is the special token for characters that have no other, or NULL. */
static json_t *pipeline_of_characters(json_t *normalizer, json_t *pre_tokenizer, json_t *unknown)
{
    return json_pack("{so so s{sb sb sO?} s{ss s[o{ss}]}}", "normalizer", normalizer, "pre_tokenizer",
                     pre_tokenizer, "model", "byte_fallback", true, "fuse_unk", true, "unk_token",
                     json_is_object(unknown) ? json_object_get(unknown, "content") : unknown, "decoder",
                     "type", "Sequence", "decoders", replacement(SPACE_MARK, " "), "type", "ByteFallback");
}

static json_t *metaspace(const json_t *config, const char *scheme)
{
    return json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", SPACE_MARK, "prepend_scheme",
                     json_is_false(json_object_get(config, "add_prefix_space")) ? "never" : scheme, "split",
                     false);
}

static json_t *build_llama(const json_t *config)
{
    bool is_legacy = json_is_true(json_object_get(config, "legacy"));
    return pipeline_of_characters(json_null(), metaspace(config, is_legacy ? "always" : "first"), NULL);
}

static json_t *build_code_llama(const json_t *config)
{
    return pipeline_of_characters(json_null(), metaspace(config, "first"),
                                  json_object_get(config, "unk_token"));
}

/* Its pre-tokenizer splits at spaces, of which the normalizer has left none. */
static json_t *build_gemma(const json_t *config)
{
    return pipeline_of_characters(replacement(" ", SPACE_MARK), json_null(),
                                  json_object_get(config, "unk_token"));
}

static const tokenizer_class classes[] = {
    {.name = "TokenizersBackend", .default_tokens = "{}"},
    {.name = "PreTrainedTokenizer", .default_tokens = "{}"},
    {.name = "BloomTokenizer", .default_tokens = "{}"},
    {"GPT2Tokenizer", GPT2_TOKENS, build_gpt2, .is_byte_level = true},
    {"CodeGenTokenizer", GPT2_TOKENS, build_gpt2, .is_byte_level = true},
    {"GPTNeoXTokenizer", NEOX_TOKENS, build_neox, .is_byte_level = true, .leading_token = LEADING_NONE},
    {"Qwen2Tokenizer", QWEN_TOKENS, build_qwen2, .is_byte_level = true, .resets_special_tokens = true},
    {"Qwen3_5Tokenizer", QWEN_TOKENS, build_qwen3_5, .is_byte_level = true},
    {"LlamaTokenizer", "{" SENTENCE_PIECE "}", build_llama, .is_byte_level = false},
    {"CodeLlamaTokenizer", CODE_LLAMA_TOKENS, build_code_llama, .leading_token = LEADING_BOS},
    {"GemmaTokenizer", GEMMA_TOKENS, build_gemma, .is_byte_level = false},
};

/* Other types, such as llama, have no class of their own. */
static const struct {
    const char *model_type;
    const char *class_name;
    bool overrules; /* the class that the files name */
} model_classes[] = {
    {"bert", "BertTokenizer", false},
    {"gemma", "GemmaTokenizer", false},
    {"gemma2", "GemmaTokenizer", false},
    {"gemma3", "GemmaTokenizer", false},
    {"gemma3_text", "GemmaTokenizer", false},
    {"gpt2", "GPT2Tokenizer", false},
    {"gpt_neox", "GPTNeoXTokenizer", false},
    {"mistral", FILE_CLASS, true},
    {"mixtral", FILE_CLASS, true},
    {"olmo", "GPTNeoXTokenizer", false},
    {"olmo2", FILE_CLASS, true},
    {"olmo3", FILE_CLASS, true},
    {"phi", "GPT2Tokenizer", false},
    {"phi3", FILE_CLASS, true},
    {"qwen2", "Qwen2Tokenizer", true},
    {"qwen3", "Qwen2Tokenizer", false},
};

/* These models name a class that does not suit their files. transformers makes an exception for them, by
 * their names on the hub. */
static bool is_known_to_name_a_wrong_class(const char *folder)
{
    return strcasestr(folder, "models--deepseek-ai--deepseek-r1-distill-llama-") ||
           strcasestr(folder, "models--deepseek-ai--deepseek-coder-");
}

static const char *class_of_model(const json_t *model_config, bool must_overrule)
{
    for (size_t i = 0; i < COUNT_OF(model_classes); i++) {
        if (text_equal(json_text_at(model_config, "model_type"), model_classes[i].model_type) &&
            (model_classes[i].overrules || !must_overrule)) {
            return model_classes[i].class_name;
        }
    }
    return NULL;
}

const char *tokenizer_class_forced_by(const json_t *model_config)
{
    return class_of_model(model_config, true);
}

const char *tokenizer_class_name(const char *folder, const json_t *config, const json_t *model_config)
{
    if (is_known_to_name_a_wrong_class(folder)) {
        return FILE_CLASS;
    }
    const char *named = json_text_at(config, "tokenizer_class");
    named = named[0] != '\0' ? named : json_text_at(model_config, "tokenizer_class");
    const char *usual = class_of_model(model_config, named[0] != '\0');
    return usual ? usual : named[0] != '\0' ? named : FILE_CLASS;
}

trainrt_status tokenizer_class_find(const char *name, const tokenizer_class **found, trainrt_error *error)
{
    char known[256] = "";
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        size_t length = strlen(classes[i].name);
        if (strncmp(name, classes[i].name, length) == 0 &&
            (name[length] == '\0' || text_equal(name + length, "Fast"))) {
            *found = &classes[i];
            return TRAINRT_OK;
        }
        text_append_item(known, sizeof known, classes[i].name);
    }
    return FAIL(error, TRAINRT_INVALID,
                "the tokenizer_class \"%.64s\" is not implemented, only %s; tokenize the data beforehand and "
                "give it as input_ids",
                name, known);
}

/* transformers trusts the files that version 5 has written. */
bool mistral_fix_applies(const json_t *config, const json_t *model_config, int64_t token_count)
{
    if (!json_is_true(json_object_get(config, "fix_mistral_regex")) || !model_config ||
        token_count < FEWEST_MISTRAL_FIX_TOKENS) {
        return false;
    }
    const char *version = json_text_at(model_config, "transformers_version");
    const char *type = json_text_at(model_config, "model_type");
    bool is_old = strtol(version, NULL, 10) < 5 || strncmp(version, "5.0.0.dev", 9) == 0 ||
                  strncmp(version, "5.0.0rc", 7) == 0;
    return version[0] == '\0' || (is_old && (type[0] == '\0' || text_equal(type, "mistral")));
}

trainrt_status mistral_fix_apply(json_t *pipeline, trainrt_error *error)
{
    json_t *present = json_object_get(pipeline, "pre_tokenizer");
    json_t *members = json_object_get(present, "pretokenizers");
    int failure = 0;
    if (json_array_size(members) > 0) {
        failure = json_array_set_new(members, 0, split(MISTRAL_PATTERN));
    } else if (json_is_object(present)) {
        json_t *last = text_equal(json_text_at(present, "type"), "Metaspace") ? byte_level(false, false)
                                                                              : json_incref(present);
        failure = json_object_set_new(pipeline, "pre_tokenizer", sequence(split(MISTRAL_PATTERN), last));
    }
    return failure ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}
