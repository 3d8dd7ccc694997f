/* The machine that the options name, and jobs that are planned for it. */
#ifndef STUDY_MACHINES_MACHINES_H
#define STUDY_MACHINES_MACHINES_H

#include "job/setup/job.h"

#define THIS_MACHINE "this"

/* --machine at its --clock, or NULL without that option. This machine is measured if it has never been. */
trainrt_status machines_open(const job_options *options, event_sink *events, trainrt_machine **machine,
                             trainrt_error *error);
/* As job_create, but it plans for --machine if that is set. */
trainrt_status machines_create_job(const job_options *options, job_purpose purpose, event_sink *events,
                                   job_state **job, trainrt_error *error);
/* Keeps it in the user's cache, for --machine this. It returns false, after a warning, if it cannot. */
bool machines_remember(const job_options *options, const trainrt_machine *machine, event_sink *events);
/* The same, but not yet planned. */
trainrt_status machines_open_job(const job_options *options, job_purpose purpose, event_sink *events,
                                 job_state **job, trainrt_error *error);

#endif
