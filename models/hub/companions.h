/* The files beside a model's weights that transformers reads: its tokenizer, templates, processors and
 * settings for generation. */
#ifndef MODELS_HUB_COMPANIONS_H
#define MODELS_HUB_COMPANIONS_H

#include "models/models.h"

/* Those that the folder has, which may be NULL. */
trainrt_status companions_visit(const char *folder, model_file_visitor *visitor, void *context,
                                trainrt_error *error);
trainrt_status companions_copy(const char *source_folder, const char *folder, trainrt_error *error);

#endif
