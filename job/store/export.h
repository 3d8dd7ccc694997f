/* Exporting the trained model: to the top of the output folder, or to a new folder. */
#ifndef JOB_STORE_EXPORT_H
#define JOB_STORE_EXPORT_H

#include "job/store/checkpoint_manager.h"

model_export_options export_options(const job_options *options);
/* Does nothing if the model of this state is there already, in the form that the options ask for. If it is
 * cut short, calling it again completes it. */
trainrt_status export_model(const job_state *job, const checkpoint_manager *manager, const char *state_hash,
                            trainrt_error *error);
/* Makes `folder`, which appears only once it is whole. */
trainrt_status export_to_new_folder(const job_state *job, const char *folder, trainrt_error *error);

#endif
