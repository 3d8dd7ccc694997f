/* A trial puts one kernel of a device to the test of an experiment. */
#ifndef RUNTIME_CHECK_CONFORMANCE_TRIAL_H
#define RUNTIME_CHECK_CONFORMANCE_TRIAL_H

#include "runtime/check/conformance/experiment.h"
#include "runtime/devices/device.h"

/* `data` is from experiment_compute. conformance_run says what is checked. It raises `*worst_error`. */
trainrt_status trial_run(device *target, const experiment *e, const experiment_data *data,
                         double *worst_error, trainrt_error *error);

#endif
