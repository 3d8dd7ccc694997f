/* The axes of a sweep: flags that were given several values, and the grid of all their combinations. */
#ifndef STUDY_AXES_H
#define STUDY_AXES_H

#include "cli/flags/flags.h"
#include "job/options.h"

#define MOST_AXES 24

typedef struct {
    const flag *source;
    char name[32];   /* the flag's without its dashes, or the key of a --set */
    char **settings; /* what the flag is given for each value: "64", or for --set "width=64" */
    int32_t count;
    int32_t capacity;
} axis;

/* Zero is empty. */
typedef struct {
    axis axes[MOST_AXES];
    int32_t axis_count;
    int64_t point_count;
} grid;

/* Reads the lists and ranges of the flags, adds those of --family, and checks each value. It needs
 * grid_release even after a failure. */
trainrt_status grid_read(const options *given, grid *self, trainrt_error *error);
void grid_release(grid *self);

/* The last axis changes fastest. */
const char *grid_value(const grid *self, int64_t point, int32_t axis_index);
/* `wanted` begins as the sweep's own options, and then points into the grid. */
trainrt_status grid_apply(const grid *self, int64_t point, options *wanted, trainrt_error *error);

#endif
