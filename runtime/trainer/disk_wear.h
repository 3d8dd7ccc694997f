/* What a job needs of its trainer to keep a whole run's writes to disk within a limit. */
#ifndef RUNTIME_TRAINER_DISK_WEAR_H
#define RUNTIME_TRAINER_DISK_WEAR_H

#include "trainrt.h"

/* Replaces the planning option `disk_write_bytes` for the plans that are made from now on. */
void trainer_limit_writes(trainrt_trainer *trainer, int64_t update_bytes);

/* What a trainer writes to a disk beside its updates. */
typedef struct {
    int64_t filling_bytes;    /* once, to fill the swap file */
    int64_t evaluation_bytes; /* in each evaluation */
    int64_t finishing_bytes;  /* each time that a late update has to run by itself */
} trainer_writes;

trainer_writes trainer_other_writes(const trainrt_trainer *trainer);

#endif
