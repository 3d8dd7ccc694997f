/* Starts a trainer: allocates its tiers, and gives its tensors their first values. */
#include "runtime/trainer/start.h"

#include <unistd.h>

#include "runtime/trainer/state/base.h"
#include "runtime/trainer/state/tensors.h"

trainrt_status trainer_check_usable(const trainrt_trainer *trainer, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    if (trainer->process != getpid()) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the trainer belongs to process %d, and cannot be used in a process that was forked from it; "
            "make another trainer here, and load a checkpoint if it needs the state",
            (int)trainer->process);
    }
    if (trainer->is_in_callback) {
        return FAIL(error, TRAINRT_INVALID, "a callback cannot use the trainer that called it");
    }
    if (trainer->failure.status != TRAINRT_OK) {
        return FAIL(error, trainer->failure.status, "%s", trainer->failure.message);
    }
    return TRAINRT_OK;
}

static trainrt_status initialize_all(trainrt_trainer *trainer, trainrt_error *error)
{
    for (int32_t i = 0; i < trainer_graph(trainer)->named_count; i++) {
        TRY(tensors_initialize(trainer, i, error));
    }
    return TRAINRT_OK;
}

static trainrt_status start(trainrt_trainer *trainer, bool initializes, trainrt_error *error)
{
    TRY(trainer_check_usable(trainer, error));
    bool allocates = trainer->current == NULL;
    if (allocates) {
        TRY(base_check_bound(trainer, error));
        trainer_tell_progress(trainer, "start", 0, 1);
        trainrt_error cause;
        TRY(trainer_break_on(trainer, trainer_allocate(trainer, &cause), &cause, error));
    }
    TRY(initializes ? initialize_all(trainer, error) : TRAINRT_OK);
    if (allocates) {
        trainer_tell_progress(trainer, "start", 1, 1);
    }
    return TRAINRT_OK;
}

trainrt_status trainer_open(trainrt_trainer *trainer, trainrt_error *error)
{
    return start(trainer, false, error);
}

trainrt_status trainrt_trainer_start(trainrt_trainer *trainer, trainrt_error *error)
{
    return start(trainer, true, error);
}
