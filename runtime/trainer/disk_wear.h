/* What a job needs of its trainer to keep a whole run's writes to disk within a limit. */
#ifndef RUNTIME_TRAINER_DISK_WEAR_H
#define RUNTIME_TRAINER_DISK_WEAR_H

#include "trainrt.h"

/* Replaces the planning option `disk_write_bytes` for the plans that are made from now on. */
void trainer_limit_writes(trainrt_trainer *trainer, int64_t update_bytes);
/* What one evaluation writes to a disk; 0 in a trainer that does not evaluate. */
int64_t trainer_evaluation_written_bytes(const trainrt_trainer *trainer);

#endif
