/* The tokenizer classes of transformers. Most take only the vocabulary, the merges and the post-processor
 * from tokenizer.json, and build the rest of the pipeline in a way of their own. */
#ifndef DATA_TOKENIZER_CLASSES_H
#define DATA_TOKENIZER_CLASSES_H

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct {
    const char *name;
    /* JSON: the special tokens that it has where the settings name none. */
    const char *default_tokens;
    /* Gives a tokenizer.json without tokens, or NULL if memory is short. `config` holds the settings. A class
     * without this function follows the file. */
    json_t *(*build)(const json_t *config);
    bool is_byte_level;
    bool resets_special_tokens; /* they lose lstrip, rstrip, single_word and normalized */
    enum { LEADING_AS_IN_FILE, LEADING_NONE, LEADING_BOS } leading_token;
} tokenizer_class;

/* The name that AutoTokenizer goes by, from tokenizer_config.json and config.json. Either may be NULL. */
const char *tokenizer_class_name(const char *folder, const json_t *config, const json_t *model_config);
/* The class that a model of this type has whatever its files say, or NULL. */
const char *tokenizer_class_forced_by(const json_t *model_config);
trainrt_status tokenizer_class_find(const char *name, const tokenizer_class **found, trainrt_error *error);

/* Whether transformers replaces the split pattern of a tokenizer that has this many tokens. */
bool mistral_fix_applies(const json_t *config, const json_t *model_config, int64_t token_count);
/* Makes that replacement in the fields of a tokenizer.json. */
trainrt_status mistral_fix_apply(json_t *pipeline, trainrt_error *error);

#endif
