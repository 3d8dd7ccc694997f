/* Trainers whose updates have a given form, and a way to compare their results. */
#ifndef TESTS_RUNTIME_FORMS_H
#define TESTS_RUNTIME_FORMS_H

#include "tests/runtime/support.h"

enum { UPDATES = 5 };

typedef struct {
    double losses[UPDATES];
    float last_losses[UPDATES];
    float evaluated_loss;
    char hashes[2][TRAINRT_HASH_TEXT_BYTES];
} history;

recipe update_recipe(int64_t micro_batches, bool clips);
trainrt_trainer_report describe_trainer(const trainrt_trainer *trainer);
/* A trainer takes the form of the plan that it is given. The budget is a share of the way from the least that
 * works to the peak of one micro-batch. */
trainrt_trainer *trainer_in_form(const trainrt_graph *g, recipe how, update_form form, double share);
/* The shares differ, and the second micro-batch keeps the inputs of the first. */
double take_update(trainrt_trainer *trainer, int64_t micro_batches);
/* Trains, compares and destroys the trainer. */
void assert_same_history(trainrt_trainer *trainer, int64_t micro_batches, const history *expected);
/* By a trainer that runs each micro-batch at once, and has no budget. */
history plain_history(const trainrt_graph *g, recipe how);
/* Every size of group, and with clipping both late and prompt, must give the plain history. */
void check_every_form(const trainrt_graph *g, recipe how, double share);

#endif
