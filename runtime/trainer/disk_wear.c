/* A trainer's writes to disk, as its job sees them. */
#include "runtime/trainer/disk_wear.h"

#include "base/size.h"
#include "runtime/trainer/trainer.h"

void trainer_limit_writes(trainrt_trainer *trainer, int64_t update_bytes)
{
    trainer->planning.request.most_written_bytes = update_bytes;
}

static int64_t written_bytes(const trainer_program *program)
{
    return program->plan != NULL ? plan_written_bytes(&program->compiled.trace->link, &program->plan->cost)
                                 : 0;
}

/* Where the host is a file, the inputs at its start stay in RAM. */
trainer_writes trainer_other_writes(const trainrt_trainer *trainer)
{
    const int64_t *peak_bytes = trainer->training.plan->cost.peak_bytes;
    bool host_is_disk = trainer->training.compiled.trace->link.host_is_disk;
    return (trainer_writes){.filling_bytes = host_is_disk
                                                 ? size_max(peak_bytes[TIER_HOST] - trainer->input_bytes, 0)
                                                 : peak_bytes[TIER_DISK],
                            .evaluation_bytes = written_bytes(&trainer->evaluation),
                            .finishing_bytes = written_bytes(&trainer->finishing)};
}
