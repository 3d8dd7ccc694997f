/* JSON Lines on standard output: one object a line, which begins with its "event". They allocate nothing, so
 * they can also report that memory ran out. */
#ifndef CLI_OUTPUT_EVENT_H
#define CLI_OUTPUT_EVENT_H

#include "trainrt_job.h"

/* Both flush the line. */
trainrt_status event_print(const char *name, const trainrt_fields *fields, trainrt_error *error);
/* For a refusal that names a budget which works. */
trainrt_status event_print_does_not_fit(const trainrt_error *refusal, trainrt_error *error);

#endif
