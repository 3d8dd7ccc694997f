/* Times a trainer's step on request, and gives out the measured times beside the plan's timeline. */
#include "runtime/estimate/plan_timeline.h"
#include "runtime/trainer/trainer.h"

trainrt_status trainrt_trainer_study(const trainrt_trainer *trainer, trainrt_study **study,
                                     trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    const trainer_program *program = &trainer->training;
    TRY(trainrt_study_create(program->compiled.trace, program->plan, study, error));
    if (program->executor != NULL) {
        plan_timeline_add_measurements(*study, &program->executor->resolved.list);
    }
    return TRAINRT_OK;
}

trainrt_status trainrt_trainer_time_next_step(trainrt_trainer *trainer, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    trainer->times_next_step = true;
    return TRAINRT_OK;
}
