/* What the files beside a tokenizer.json say about it, merged as transformers merges them. */
#ifndef DATA_TOKENIZER_SETTINGS_H
#define DATA_TOKENIZER_SETTINGS_H

#include "data/tokenizer/classes.h"
#include "data/tokenizer/tokenizer.h"

/* A token in these is a string, or an object with that string as its "content". It starts as zeros. */
typedef struct {
    const tokenizer_class *class;
    json_t *config; /* tokenizer_config.json, with what older files and the class's defaults add to it */
    json_t *model_config;     /* NULL without a config.json */
    json_t *added_tokens;     /* by their ids, in decimal */
    json_t *named_tokens;     /* by their roles, such as "eos_token" */
    json_t *extra_tokens;     /* a list of the special tokens that have no role; may be NULL */
    bool is_of_first_release; /* the settings add no token */
} tokenizer_settings;

/* `fields` are those of the tokenizer.json. */
trainrt_status tokenizer_settings_load(tokenizer_settings *settings, const char *folder,
                                       tokenizer_options options, const json_t *fields, trainrt_error *error);
void tokenizer_settings_release(tokenizer_settings *settings);

/* Is empty for anything but a token. */
text_span token_spelling(const json_t *token);

#endif
