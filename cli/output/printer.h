/* Prints a job's events, as text or as JSON Lines. */
#ifndef CLI_OUTPUT_PRINTER_H
#define CLI_OUTPUT_PRINTER_H

#include "cli/output/progress.h"

/* Set the first four and leave the rest zero. */
typedef struct {
    bool prints_json;
    bool answers_by_info;   /* "info" lines go to standard output, unless JSON takes that */
    bool evaluates_only;    /* so the progress of an evaluation is the main bar */
    char *const *arguments; /* of the command, for the hint on how to resume */

    progress_bar steps;
    progress_bar evaluation;
} event_printer;

/* Fails if standard output does not take it. */
trainrt_status printer_print(event_printer *self, const trainrt_event *event, trainrt_error *error);

#endif
