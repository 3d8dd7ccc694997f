/* The axes of a sweep: options that were given several values, and the grid of all their combinations. */
#ifndef STUDY_SWEEP_AXES_H
#define STUDY_SWEEP_AXES_H

#include "job/options/table.h"

#define MOST_AXES 24

typedef struct {
    const option_row *source;
    char name[32];   /* the flag's without its dashes, or the key of a --set */
    char **settings; /* what the option is given for each value: "64", or for --set "width=64" */
    int32_t count;
    int32_t capacity;
} axis;

/* Zero is empty. */
typedef struct {
    axis axes[MOST_AXES];
    int32_t axis_count;
    int64_t point_count;
} grid;

/* Reads the lists and ranges of the options, adds those of --family, and checks each value. It needs
 * grid_release even after a failure. */
trainrt_status grid_read(const job_options *options, grid *self, trainrt_error *error);
void grid_release(grid *self);

/* The last axis changes fastest. */
const char *grid_value(const grid *self, int64_t point, int32_t axis_index);
/* `wanted` begins as the sweep's own options, and then points into the grid. */
trainrt_status grid_apply(const grid *self, int64_t point, job_options *wanted, trainrt_error *error);

#endif
