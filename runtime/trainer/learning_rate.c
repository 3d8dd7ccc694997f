/* A linear warm-up, and then a constant rate or half a cosine. */
#include "runtime/trainer/learning_rate.h"

#include <math.h>

#include "base/text.h"

trainrt_status learning_rate_read(const trainrt_trainer_options *options, learning_rate_schedule *schedule,
                                  trainrt_error *error)
{
    const char *name = options->schedule != NULL ? options->schedule : "constant";
    *schedule =
        (learning_rate_schedule){text_equal(name, "cosine"), options->warmup_steps, options->total_steps};
    if (!schedule->cosine && !text_equal(name, "constant")) {
        return FAIL(error, TRAINRT_INVALID, "there is no schedule \"%s\"; choose constant or cosine", name);
    }
    if (schedule->warmup_steps < 0 || schedule->total_steps < 0) {
        return FAIL(error, TRAINRT_INVALID, "a number of steps cannot be negative");
    }
    if (schedule->cosine && schedule->total_steps == 0) {
        return FAIL(error, TRAINRT_INVALID, "the cosine schedule needs the total number of steps");
    }
    return TRAINRT_OK;
}

double learning_rate_share(const learning_rate_schedule *schedule, int64_t step)
{
    if (step <= schedule->warmup_steps) {
        return (double)step / (double)schedule->warmup_steps;
    }
    if (!schedule->cosine) {
        return 1;
    }
    if (step > schedule->total_steps) {
        return 0;
    }
    double progress = (double)(step - 1 - schedule->warmup_steps) /
                      (double)(schedule->total_steps - schedule->warmup_steps);
    return (1 + cos(M_PI * progress)) / 2;
}
