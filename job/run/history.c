/* When the history is full, each two entries become one. */
#include "job/run/history.h"

static history_entry merged(history_entry a, history_entry b)
{
    return (history_entry){b.last_step, a.steps + b.steps, a.loss + b.loss, a.seconds + b.seconds,
                           a.predicted_seconds + b.predicted_seconds};
}

void history_add(history *self, const trainrt_step_report *step, double predicted_seconds)
{
    history_entry added = {step->step, 1, step->loss, step->seconds, predicted_seconds};
    if (self->count > 0 && self->entries[self->count - 1].steps < INT64_C(1) << self->halvings) {
        self->entries[self->count - 1] = merged(self->entries[self->count - 1], added);
        return;
    }
    if (self->count == HISTORY_ENTRIES) {
        self->count /= 2;
        self->halvings++;
        for (int32_t i = 0; i < self->count; i++) {
            self->entries[i] = merged(self->entries[2 * i], self->entries[2 * i + 1]);
        }
    }
    self->entries[self->count++] = added;
}
