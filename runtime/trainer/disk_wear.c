/* A trainer's writes to disk, as its job sees them. */
#include "runtime/trainer/disk_wear.h"

#include "runtime/trainer/trainer.h"

void trainer_limit_writes(trainrt_trainer *trainer, int64_t update_bytes)
{
    trainer->planning.request.most_written_bytes = update_bytes;
}

int64_t trainer_evaluation_written_bytes(const trainrt_trainer *trainer)
{
    const trainer_program *evaluation = &trainer->evaluation;
    return evaluation->plan != NULL
               ? plan_written_bytes(&evaluation->compiled.trace->link, &evaluation->plan->cost)
               : 0;
}
