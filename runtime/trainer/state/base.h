/* What the library itself asks of a trainer's base, which include/trainrt_files.h explains. */
#ifndef RUNTIME_TRAINER_BASE_H
#define RUNTIME_TRAINER_BASE_H

#include <stdbool.h>

#include "trainrt.h"

bool trainer_has_frozen_weights(const trainrt_trainer *trainer);
/* Reads what a save would otherwise read of the base. Only the first call has much to do. */
trainrt_status base_take_checksums(trainrt_trainer *trainer, trainrt_error *error);

/* Refuses a trainer with an `in_file` parameter that has no file. */
trainrt_status base_check_bound(const trainrt_trainer *trainer, trainrt_error *error);

#endif
