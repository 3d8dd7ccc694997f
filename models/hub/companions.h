/* The files beside a model's weights that transformers reads: its tokenizer, templates and processors. */
#ifndef MODELS_HUB_COMPANIONS_H
#define MODELS_HUB_COMPANIONS_H

#include "models/models.h"

typedef enum { COMPANIONS_OF_TOKENIZER, COMPANIONS_OF_PROCESSOR } companion_kind;

/* Both do nothing for a source folder that is NULL. The first visits those of every kind, and the settings
 * for generation. */
trainrt_status companions_visit(const char *source_folder, model_file_visitor *visitor, void *context,
                                trainrt_error *error);
trainrt_status companions_copy(const char *source_folder, companion_kind kind, const char *folder,
                               trainrt_error *error);

#endif
