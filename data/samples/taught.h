/* The tokens that steer a model and are no text: which they are, which of them the training data holds, and
 * at which it teaches the model to stop. They are read from the tokenizer's files without building it, so
 * that data which is tokens already needs no tokenizer that we implement. */
#ifndef DATA_SAMPLES_TAUGHT_H
#define DATA_SAMPLES_TAUGHT_H

#include "base/token_list.h"

typedef struct {
    int32_t token;
    bool is_special;
    bool is_known_stop; /* the model's configuration names it */
    bool occurs;
    int64_t endings; /* how many learnt stretches of given ids end with it */
} control_token;

/* It starts as zeros. */
typedef struct {
    control_token *items; /* in the order of their ids */
    int32_t count;
    int32_t capacity;
    int64_t stretches;
    token_list stops;
    token_list occurring; /* once it is finished */
} taught_tokens;

/* `folder` may be NULL. A file that is not valid is passed over, and left to the reader that needs it. */
trainrt_status taught_tokens_load(taught_tokens *taught, const char *folder, trainrt_error *error);
void taught_tokens_release(taught_tokens *taught);

bool taught_tokens_is_special(const taught_tokens *taught, int32_t token);
bool taught_tokens_is_known_stop(const taught_tokens *taught, int32_t token);

void taught_tokens_note(taught_tokens *taught, const int32_t *tokens, int64_t count);
trainrt_status taught_tokens_add_stop(taught_tokens *taught, int32_t token, trainrt_error *error);
/* For a row of ids, where nothing says which token ends an answer. */
void taught_tokens_note_endings(taught_tokens *taught, const token_list *labels);
trainrt_status taught_tokens_finish(taught_tokens *taught, trainrt_error *error);

#endif
