/* A schedule in a form that is cheap to change and to change back. Its runs lie in a list that is cut into
 * buckets, and each bucket keeps the sums from which estimate.h prices the whole. A change touches only the
 * neighbouring uses of the tensors involved and the buckets that hold them. */
#ifndef PLANNER_SEARCH_TIMELINE_H
#define PLANNER_SEARCH_TIMELINE_H

#include "planner/schedule/schedule.h"

/* The opening run has the first bucket, the closing run the last, and the others those between. */
enum { FEWEST_TIMELINE_BUCKETS = 3 };

typedef struct {
    int64_t label; /* grows along the list, so that two runs compare without walking it */
    int32_t op;    /* NONE for the marker at the head of a bucket, whose index is the bucket's */
    int32_t before;
    int32_t after;
    int32_t bucket;
    int64_t arriving_bytes;
    int64_t leaving_bytes;
    int64_t passing_bytes; /* the workspace, less what is done in place */
    int64_t host_bytes;    /* by how much the bytes on the host change at this run */
    int32_t slot;          /* in `live_runs` */
    uint32_t mark;         /* for the use of moves */
} timeline_run;

typedef struct {
    int32_t run;
    int32_t needs; /* as in `tensor_access` */
    int32_t leaves;
    bool swapped;    /* as chosen; timeline_is_swapped adds what follows from its residency */
    uint8_t effects; /* that are now counted in the run and its bucket */
} timeline_use;

typedef struct {
    timeline_use *uses; /* in order */
    int32_t count;
    int32_t capacity;
    bool resident;
    bool violates_override;
} timeline_tensor;

typedef struct {
    double change_bytes;
    double peak_bytes; /* over the level at its start */
    double host_change_bytes;
    double host_peak_bytes;
} bucket_memory;

typedef struct {
    double compute_seconds;
    double out_bytes; /* both with each copy's latency, as the bytes that the link moves in that time */
    double in_bytes;
    double run_count;
} bucket_traffic;

typedef struct timeline_edit timeline_edit;

typedef struct {
    const planning_problem *problem;
    timeline_run *runs;
    timeline_tensor *tensors;
    int32_t *live_runs;  /* all but the markers and the opening and closing runs, in no order */
    int32_t *run_counts; /* by op */
    int32_t *first_runs; /* by op; it stays good for ops that are pinned */
    bucket_memory *memory;
    bucket_traffic *traffic;
    int32_t bucket_count;
    int32_t live_count;
    int32_t opening_run;
    int32_t closing_run;
    int32_t violations; /* broken rules, such as a wrong version or an op that never runs; 0 if valid */
    int32_t override_violations; /* how many of those are --swap and --recompute overrides */
    int32_t copy_count;
    int32_t edit_count;
    double compute_seconds;
    double moved_bytes;
    double stored_bytes;  /* those of them that go out */
    int64_t hosted_bytes; /* of the state and inputs that lie on the host between steps */
    int64_t work;
    bool failed; /* memory ran short, and only timeline_release may follow */

    /* The rest is private. */
    bucket_memory *saved_memory;
    int32_t *touched_buckets;
    uint8_t *bucket_states;
    timeline_edit *edits;
    int32_t touched_count;
    int32_t edit_capacity;
    int32_t run_capacity;
    int32_t live_capacity;
    int32_t run_count;
    int32_t free_run;
    array_pool pool;
} timeline;

/* `line` may be all zero, or loaded before with the same problem and number of buckets. */
void timeline_load(timeline *line, const run_schedule *schedule, int32_t bucket_count);
void timeline_store(const timeline *line, run_schedule *schedule);
void timeline_release(timeline *line);

/* A swapped gap that a new use splits stays swapped where it is still long. Returns the run,
 * or NONE on failure. */
int32_t timeline_insert(timeline *line, int32_t op, int32_t after_run);
/* Two gaps that join are swapped if either was. */
void timeline_remove(timeline *line, int32_t run);
void timeline_set_swapped(timeline *line, int32_t tensor, int32_t use, bool swapped);
void timeline_set_resident(timeline *line, int32_t tensor, bool resident);

/* Brings `memory` up to date. */
void timeline_refresh(timeline *line);
/* Keep, or take back, all changes since the last call of either. */
void timeline_commit(timeline *line);
void timeline_undo(timeline *line);
/* Takes back only the changes since `edit_count` had the given value. */
void timeline_undo_since(timeline *line, int32_t edit_count);

/* The index of a tensor's first use at or after a run. */
static inline int32_t timeline_find(const timeline *line, int32_t tensor, int32_t run)
{
    const timeline_tensor *used = &line->tensors[tensor];
    int64_t label = line->runs[run].label;
    int32_t low = 0;
    for (int32_t high = used->count; low < high;) {
        int32_t middle = (low + high) / 2;
        if (line->runs[used->uses[middle].run].label < label) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Whether nothing needs the contents that a use leaves. */
static inline bool timeline_dies(const timeline *line, int32_t tensor, int32_t use)
{
    const timeline_tensor *used = &line->tensors[tensor];
    return use + 1 == used->count || used->uses[use + 1].needs == NONE;
}

/* Whether the gap before a use is the first or last of a tensor that lies on the host between steps. */
static inline bool timeline_is_offloaded(const timeline *line, int32_t tensor, int32_t use)
{
    const timeline_tensor *used = &line->tensors[tensor];
    return !used->resident && line->problem->tensors[tensor].residency != RESIDENCY_TRANSIENT &&
           (use == 1 || used->uses[use].run == line->closing_run);
}

static inline bool timeline_is_swapped(const timeline *line, int32_t tensor, int32_t use)
{
    return use > 0 && (line->tensors[tensor].uses[use].swapped || timeline_is_offloaded(line, tensor, use));
}

static inline int32_t timeline_bucket(const timeline *line, int32_t tensor, int32_t use)
{
    return line->runs[line->tensors[tensor].uses[use].run].bucket;
}

#endif
