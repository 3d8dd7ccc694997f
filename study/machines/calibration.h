/* Measuring this machine's device, so that estimates can be made for it. */
#ifndef STUDY_MACHINES_CALIBRATION_H
#define STUDY_MACHINES_CALIBRATION_H

#include "job/events/events.h"
#include "job/options/options.h"
#include "trainrt_study.h"

typedef enum { MEASURE_PEAK, MEASURE_ALL } measurement_extent;

/* Trains a few small models on the device that the options choose, and keeps the times of their ops. A device
 * that is too slow for that to take seconds is TRAINRT_INVALID. */
trainrt_status calibration_measure(const job_options *options, measurement_extent extent, event_sink *events,
                                   trainrt_machine **machine, trainrt_error *error);

#endif
