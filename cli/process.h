/* The process's standard streams and signals. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <stdbool.h>

#include "trainrt_job.h"

enum { EXIT_BAD_USAGE = 2, EXIT_DOES_NOT_FIT = 3, EXIT_INTERRUPTED = 130 };

/* From now on a stream that cannot be written is an error and no signal, and SIGINT, SIGTERM and SIGHUP
 * exit at once. A SIGHUP that was ignored when the program started stays ignored. */
void process_prepare(void);
/* From now on they only stop the job, unless the user insists by sending another a second or more later. */
void process_defer_interrupts(trainrt_job *job);
/* Call it before that job is destroyed. */
void process_forget_job(void);
bool process_is_interrupted(void);

#endif
