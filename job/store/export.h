/* Putting the trained model at the top of the output folder. */
#ifndef JOB_STORE_EXPORT_H
#define JOB_STORE_EXPORT_H

#include "job/store/checkpoint_manager.h"

/* Does nothing if the model of this state is there already, in the form that the flags ask for. If it is cut
 * short, calling it again completes it. */
trainrt_status export_model(const job *work, const keeper *keeping, const char *state_hash,
                            trainrt_error *error);

#endif
