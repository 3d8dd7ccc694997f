/* Starting a trainer whose state is about to be filled from a model or a checkpoint. */
#ifndef RUNTIME_TRAINER_START_H
#define RUNTIME_TRAINER_START_H

#include "trainrt.h"

/* Refuses NULL, a forked child, a callback and a trainer that has failed. */
trainrt_status trainer_check_usable(const trainrt_trainer *trainer, trainrt_error *error);
/* As trainrt_trainer_start, but each initializer waits until its tensor is needed. */
trainrt_status trainer_open(trainrt_trainer *trainer, trainrt_error *error);

#endif
