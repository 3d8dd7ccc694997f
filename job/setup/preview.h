/* `trainrt data`: the first samples as the model will see them, and how long the samples are. */
#ifndef JOB_SETUP_PREVIEW_H
#define JOB_SETUP_PREVIEW_H

#include "job/events/events.h"
#include "job/options/options.h"

trainrt_status preview_data(const job_options *options, event_sink *events, trainrt_error *error);

#endif
