/* Telling the user how to go on with a run that has stopped. */
#ifndef CLI_OUTPUT_RESUME_HINT_H
#define CLI_OUTPUT_RESUME_HINT_H

#include "job/options.h"

/* Prints the run's own command, with its --out and --resume, as a shell would take it. */
void resume_hint_print(const options *given);

#endif
