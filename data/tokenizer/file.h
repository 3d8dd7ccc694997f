/* The file tokenizer.json. */
#ifndef DATA_TOKENIZER_FILE_H
#define DATA_TOKENIZER_FILE_H

#include "data/tokenizer/bpe.h"

/* Fills the model's vocabulary and merges. `*fields` is the rest of the file, which the caller frees with
 * json_decref, also after a failure. */
trainrt_status tokenizer_file_read(const char *path, bpe_model *model, json_t **fields, trainrt_error *error);

trainrt_status token_id_read(const json_t *value, int32_t *token, trainrt_error *error);

#endif
