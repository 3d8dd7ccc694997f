/* Opening the model and the data that the options name, and fitting each to the other. */
#ifndef JOB_SETUP_SOURCES_H
#define JOB_SETUP_SOURCES_H

#include "data/dataset.h"
#include "job/events/events.h"
#include "job/options/options.h"
#include "models/models.h"

/* The caller closes the model and destroys the data, after a failure too. */
trainrt_status sources_open_model(const job_options *options, event_sink *events, model *network,
                                  trainrt_error *error);
/* With `evaluates_only`, all the data is for testing and all the model is frozen. */
trainrt_status sources_open_data(const job_options *options, bool evaluates_only, model *network,
                                 dataset **data, trainrt_error *error);
/* Fits another opening of the model, for training, to data that is open already. */
trainrt_status sources_fit_model(const job_options *options, const dataset *data, model *network,
                                 trainrt_error *error);
/* NULL if each byte is a token. */
const char *sources_tokenizer_folder(const job_options *options, const model *network);
/* Sends lines on what the data is, and on what became of the samples and files that are not used whole. */
void sources_tell_data(const job_options *options, const dataset *data, event_sink *events);

#endif
