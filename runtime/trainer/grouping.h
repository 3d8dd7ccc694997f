/* Chooses the form of an update: how many micro-batches run together, and whether the update runs late. */
#ifndef RUNTIME_TRAINER_GROUPING_H
#define RUNTIME_TRAINER_GROUPING_H

#include "runtime/trainer/trainer.h"

/* The options of a form under a budget, from those of the plain form: one micro-batch at a time, and a prompt
 * update. */
program_options grouping_options(program_options plain, update_form form, int64_t budget_bytes);

/* These two take a trainer whose programs have the plain form. They may replace its `program`, `training` and
 * `accumulation`. */

/* Plans the form that is predicted to be fastest. It leaves the trainer without plans if there is nothing to
 * choose, or if no form fits. */
trainrt_status grouping_choose(trainrt_trainer *trainer, const trainrt_graph *graph, trainrt_error *error);
/* Loads the training program's plan, in whichever form it was made for. */
trainrt_status grouping_load_plan(trainrt_trainer *trainer, const trainrt_graph *graph, const char *path,
                                  trainrt_error *error);

#endif
