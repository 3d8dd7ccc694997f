/* The single files that options such as --save-plan, --report and --csv name. */
#ifndef JOB_FILES_OUTPUT_FILES_H
#define JOB_FILES_OUTPUT_FILES_H

#include "job/options/options.h"
#include "models/models.h"

/* Call before any long work. It changes no file. It refuses one that cannot be written, that would replace an
 * input or a file of the run, or that would be read as an input the next time. */
trainrt_status output_files_check(const job_options *options, trainrt_error *error);
/* The same for the inputs that only the opened model knows of. */
trainrt_status output_files_check_model(const job_options *options, const model *network,
                                        trainrt_error *error);
/* Whether the options name any. */
bool output_files_are_named(const job_options *options);
/* Whether any of them is made from the plan's timeline: the report, the timeline or a table. */
bool output_files_show_timeline(const job_options *options);
/* Checks them against the inputs that other options name, such as those of one point of a sweep. */
trainrt_status output_files_check_inputs(const job_options *options, const job_options *reader,
                                         trainrt_error *error);

#endif
