/* Opening the model and the data that the flags name, and fitting each to the other. */
#ifndef JOB_SOURCES_H
#define JOB_SOURCES_H

#include <stdio.h>

#include "data/dataset.h"
#include "job/options.h"
#include "models/models.h"

/* The caller closes the model and destroys the data, after a failure too. */
trainrt_status sources_open_model(const options *given, model *network, trainrt_error *error);
trainrt_status sources_open_data(const options *given, bool is_all_test, model *network, dataset **data,
                                 trainrt_error *error);
/* NULL if each byte is a token. */
const char *sources_tokenizer_folder(const options *given, const model *network);
/* What the data is, and what became of the samples and files that are not used whole. */
void sources_print_data(FILE *stream, const options *given, const dataset *data);

#endif
