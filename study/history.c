/* When the history is full, each two entries become one. */
#include "study/history.h"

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

static trainrt_status make_entry(const void *source, int64_t index, table_row *made, trainrt_error *error)
{
    (void)error;
    const history_entry *entry = &((const history *)source)->entries[index];
    row_integer(made, "step", entry->last_step);
    row_integer(made, "steps", entry->steps);
    row_number(made, "loss", entry->loss / (double)entry->steps);
    row_number(made, "seconds", entry->seconds / (double)entry->steps);
    row_number(made, "predicted_seconds", entry->predicted_seconds / (double)entry->steps);
    return TRAINRT_OK;
}

data_table history_table(const history *self)
{
    return (data_table){"history", self ? self->count : 0, make_entry, self};
}
