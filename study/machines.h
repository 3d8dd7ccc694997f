/* The machine that the flags name, and measuring this one. */
#ifndef STUDY_MACHINES_H
#define STUDY_MACHINES_H

#include "job/options.h"
#include "trainrt_study.h"

#define THIS_MACHINE "this"

/* --machine at its --clock, or NULL without the flag. This machine is measured if it has never been. */
trainrt_status machines_open(const options *given, trainrt_machine **machine, trainrt_error *error);

typedef enum { MEASURE_PEAK, MEASURE_ALL } measurement_extent;

/* Trains a few small models on the device that the flags choose, and keeps the times of their ops. A device
 * that is too slow for that to take seconds is TRAINRT_INVALID. */
trainrt_status machines_measure(const options *given, measurement_extent extent, trainrt_machine **machine,
                                trainrt_error *error);
/* Keeps it in the user's cache, for --machine this. It returns false, after a warning, if it cannot. */
bool machines_remember(const options *given, const trainrt_machine *machine);

/* Of the products of this type; a type that the machine lacks runs as f32. */
double machines_peak_flops_per_s(const trainrt_machine_report *machine, const options *given);

#endif
