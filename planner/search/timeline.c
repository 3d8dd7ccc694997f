/* The timeline's list of runs, its lists of uses, and its record of edits. */
#include "planner/search/timeline.h"

#include <string.h>

#include "base/memory.h"
#include "planner/search/accounts.h"

/* A label is its bucket, followed by this many bits for the order within the bucket. That leaves 19 for
 * the bucket. */
enum { LABEL_BITS = 44 };
/* When a new use splits a swapped gap, the shorter part stays swapped too if it is over this part of the
 * step. Not tuned. */
enum { LONG_GAP_DIVISOR = 8 };

typedef enum { EDIT_INSERT, EDIT_REMOVE, EDIT_SWAP, EDIT_RESIDENT } edit_kind;

struct timeline_edit {
    edit_kind kind;
    int32_t subject; /* the run that was inserted, the op that was removed, or a tensor */
    int32_t place;   /* the run that the op followed, or the use */
};

static void record(timeline *line, edit_kind kind, int32_t subject, int32_t place)
{
    if (line->edit_count < line->edit_capacity ||
        RESERVE(line->edits, line->edit_capacity, line->edit_count + 1)) {
        line->edits[line->edit_count++] = (timeline_edit){kind, subject, place};
    } else {
        line->failed = true;
    }
}

static void spread_labels(timeline *line, int32_t bucket)
{
    timeline_run *runs = line->runs;
    int64_t count = 1;
    for (int32_t run = runs[bucket].after; runs[run].op != NONE; run = runs[run].after) {
        count++;
    }
    for (int32_t run = runs[bucket].after; runs[run].op != NONE; run = runs[run].after) {
        runs[run].label = runs[runs[run].before].label + (INT64_C(1) << LABEL_BITS) / count;
    }
}

static bool make_room_for(timeline *line, const op_facts *op)
{
    bool roomy = line->run_count < line->run_capacity && line->live_count < line->live_capacity;
    roomy = roomy || (RESERVE(line->runs, line->run_capacity, line->run_count + 1) &&
                      RESERVE(line->live_runs, line->live_capacity, line->live_count + 1));
    for (int32_t i = 0; roomy && i < op->operand_count; i++) {
        timeline_tensor *used = &line->tensors[op->operands[i].tensor];
        roomy = used->count < used->capacity || RESERVE(used->uses, used->capacity, used->count + 1);
    }
    line->failed |= !roomy;
    return !line->failed;
}

static void count_run(timeline *line, int32_t op, int32_t bucket, int32_t change)
{
    const op_facts *facts = &line->problem->ops[op];
    int32_t *count = &line->run_counts[op];
    line->violations -= *count == 0 || (*count > 1 && !facts->may_replay);
    *count += change;
    line->violations += *count == 0 || (*count > 1 && !facts->may_replay);
    line->traffic[bucket].compute_seconds += change * facts->seconds;
    line->traffic[bucket].run_count += change;
    line->compute_seconds += change * facts->seconds;
    line->work += WORK_EDIT_RUN + WORK_EDIT_OPERAND * facts->operand_count;
    account_touch(line, bucket);
}

/* Freed runs are used again last in, first out, so that undoing a removal gives the run its old index. */
static int32_t link_run(timeline *line, int32_t op, int32_t before)
{
    timeline_run *runs = line->runs;
    int32_t after = runs[before].after;
    if (runs[after].label - runs[before].label < 2) {
        spread_labels(line, runs[before].bucket);
    }
    int32_t run = line->free_run != NONE ? line->free_run : line->run_count++;
    line->free_run = line->free_run != NONE ? runs[run].after : NONE;
    runs[run] = (timeline_run){
        .label = runs[before].label + (runs[after].label - runs[before].label) / 2,
        .op = op,
        .before = before,
        .after = after,
        .bucket = runs[before].bucket,
        .slot = line->live_count,
    };
    runs[before].after = runs[after].before = run;
    if (op < line->problem->op_count) {
        line->live_runs[line->live_count++] = run;
    }
    line->first_runs[op] = line->run_counts[op] ? line->first_runs[op] : run;
    count_run(line, op, runs[run].bucket, 1);
    return run;
}

static int32_t add_use(timeline *line, tensor_access used, int32_t run)
{
    timeline_tensor *tensor = &line->tensors[used.tensor];
    int32_t index = timeline_find(line, used.tensor, run);
    memmove(&tensor->uses[index + 1], &tensor->uses[index],
            (size_t)(tensor->count - index) * sizeof(timeline_use));
    tensor->uses[index] = (timeline_use){run, used.needs, used.leaves, false, 0};
    tensor->count++;
    return index;
}

static void flip_swapped(timeline *line, int32_t tensor, int32_t use)
{
    line->tensors[tensor].uses[use].swapped ^= true;
    account_around(line, tensor, use);
}

void timeline_set_swapped(timeline *line, int32_t tensor, int32_t use, bool swapped)
{
    if (line->tensors[tensor].uses[use].swapped != swapped) {
        record(line, EDIT_SWAP, tensor, use);
        flip_swapped(line, tensor, use);
    }
}

static void flip_resident(timeline *line, int32_t tensor)
{
    timeline_tensor *used = &line->tensors[tensor];
    used->resident ^= true;
    line->hosted_bytes += (used->resident ? -1 : 1) * problem_host_bytes(line->problem, tensor);
    for (int32_t use = 1; use < used->count + 2; use += 2) {
        account_around(line, tensor, use < used->count ? use : used->count - 1);
    }
}

void timeline_set_resident(timeline *line, int32_t tensor, bool resident)
{
    if (line->tensors[tensor].resident != resident) {
        record(line, EDIT_RESIDENT, tensor, NONE);
        flip_resident(line, tensor);
    }
}

static int32_t place_run(timeline *line, int32_t op, int32_t after_run)
{
    const op_facts *facts = &line->problem->ops[op];
    int32_t run = link_run(line, op, after_run);
    for (int32_t i = 0; i < facts->operand_count; i++) {
        account_around(line, facts->operands[i].tensor, add_use(line, facts->operands[i], run));
    }
    account_passing(line, run);
    return run;
}

static void split_swapped_gap(timeline *line, int32_t tensor, int32_t use)
{
    const timeline_tensor *used = &line->tensors[tensor];
    if (use == 0 || use + 1 == used->count) {
        return;
    }
    if (used->uses[use].needs == NONE) {
        timeline_set_swapped(line, tensor, use + 1, false);
    } else if (timeline_is_swapped(line, tensor, use + 1) || timeline_is_offloaded(line, tensor, use)) {
        int32_t before = timeline_bucket(line, tensor, use) - timeline_bucket(line, tensor, use - 1);
        int32_t after = timeline_bucket(line, tensor, use + 1) - timeline_bucket(line, tensor, use);
        int32_t long_gap = line->bucket_count / LONG_GAP_DIVISOR + 1;
        bool may_swap = line->problem->tensors[tensor].may_swap;
        timeline_set_swapped(line, tensor, use, may_swap && (before > after || before > long_gap));
        timeline_set_swapped(line, tensor, use + 1, may_swap && (after >= before || after > long_gap));
    }
}

int32_t timeline_insert(timeline *line, int32_t op, int32_t after_run)
{
    const op_facts *facts = &line->problem->ops[op];
    if (!make_room_for(line, facts)) {
        return NONE;
    }
    int32_t run = place_run(line, op, after_run);
    record(line, EDIT_INSERT, run, NONE);
    for (int32_t i = 0; line->problem->trace->link.present && i < facts->operand_count; i++) {
        split_swapped_gap(line, facts->operands[i].tensor,
                          timeline_find(line, facts->operands[i].tensor, run));
    }
    return run;
}

static void lift_run(timeline *line, int32_t run)
{
    timeline_run *runs = line->runs;
    const op_facts *facts = &line->problem->ops[runs[run].op];
    for (int32_t i = 0; i < facts->operand_count; i++) {
        int32_t tensor = facts->operands[i].tensor;
        timeline_tensor *used = &line->tensors[tensor];
        int32_t index = timeline_find(line, tensor, run);
        account_forget(line, tensor, index);
        used->count--;
        memmove(&used->uses[index], &used->uses[index + 1],
                (size_t)(used->count - index) * sizeof(timeline_use));
        account_around(line, tensor, index);
    }
    count_run(line, runs[run].op, runs[run].bucket, -1);
    runs[runs[run].before].after = runs[run].after;
    runs[runs[run].after].before = runs[run].before;
    int32_t moved = line->live_runs[runs[run].slot] = line->live_runs[--line->live_count];
    runs[moved].slot = runs[run].slot;
    runs[run].after = line->free_run;
    runs[run].op = NONE;
    line->free_run = run;
}

void timeline_remove(timeline *line, int32_t run)
{
    const op_facts *facts = &line->problem->ops[line->runs[run].op];
    for (int32_t i = 0; line->problem->trace->link.present && i < facts->operand_count; i++) {
        int32_t tensor = facts->operands[i].tensor;
        int32_t use = timeline_find(line, tensor, run);
        if (line->tensors[tensor].uses[use].swapped) {
            timeline_set_swapped(line, tensor, use, false);
            if (!timeline_dies(line, tensor, use)) {
                timeline_set_swapped(line, tensor, use + 1, true);
            }
        }
    }
    record(line, EDIT_REMOVE, line->runs[run].op, line->runs[run].before);
    lift_run(line, run);
}

static void forget_edits(timeline *line)
{
    for (int32_t i = 0; i < line->touched_count; i++) {
        line->bucket_states[line->touched_buckets[i]] = BUCKET_UNTOUCHED;
    }
    line->touched_count = 0;
    line->edit_count = 0;
}

void timeline_commit(timeline *line)
{
    timeline_refresh(line);
    forget_edits(line);
}

void timeline_undo_since(timeline *line, int32_t edit_count)
{
    while (line->edit_count > edit_count && !line->failed) {
        timeline_edit edit = line->edits[--line->edit_count];
        if (edit.kind == EDIT_INSERT) {
            lift_run(line, edit.subject);
        } else if (edit.kind == EDIT_REMOVE) {
            place_run(line, edit.subject, edit.place);
        } else if (edit.kind == EDIT_SWAP) {
            flip_swapped(line, edit.subject, edit.place);
        } else {
            flip_resident(line, edit.subject);
        }
    }
}

void timeline_undo(timeline *line)
{
    timeline_undo_since(line, 0);
    for (int32_t i = 0; i < line->touched_count; i++) {
        line->memory[line->touched_buckets[i]] = line->saved_memory[line->touched_buckets[i]];
    }
    forget_edits(line);
}

static void allocate(timeline *line, const planning_problem *problem, int32_t bucket_count)
{
    array_pool *pool = &line->pool;
    line->problem = problem;
    line->bucket_count = bucket_count;
    line->tensors = TAKE(pool, timeline_tensor, problem->tensor_count);
    line->run_counts = TAKE(pool, int32_t, problem->op_count + 2);
    line->first_runs = TAKE(pool, int32_t, problem->op_count + 2);
    line->memory = TAKE(pool, bucket_memory, bucket_count);
    line->saved_memory = TAKE(pool, bucket_memory, bucket_count);
    line->traffic = TAKE(pool, bucket_traffic, bucket_count);
    line->touched_buckets = TAKE(pool, int32_t, bucket_count);
    line->bucket_states = TAKE(pool, uint8_t, bucket_count);
    line->failed =
        pool->failed || !RESERVE(line->runs, line->run_capacity, bucket_count + problem->op_count + 3);
}

static void empty(timeline *line, const run_schedule *schedule)
{
    const planning_problem *problem = line->problem;
    line->run_count = line->bucket_count + 1;
    line->live_count = line->copy_count = line->override_violations = 0;
    line->free_run = NONE;
    line->violations = problem->op_count + 2;
    line->compute_seconds = line->moved_bytes = line->stored_bytes = 0;
    line->hosted_bytes = 0;
    for (int32_t bucket = 0; bucket <= line->bucket_count; bucket++) {
        line->runs[bucket] = (timeline_run){.label = (int64_t)bucket << LABEL_BITS,
                                            .op = NONE,
                                            .before = bucket - 1,
                                            .after = bucket + 1,
                                            .bucket = bucket};
    }
    memset(line->memory, 0, (size_t)line->bucket_count * sizeof *line->memory);
    memset(line->traffic, 0, (size_t)line->bucket_count * sizeof *line->traffic);
    for (int32_t op = 0; op < problem->op_count + 2; op++) {
        line->run_counts[op] = 0;
        line->first_runs[op] = NONE;
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        line->tensors[tensor].count = 0;
        line->tensors[tensor].resident = schedule->resident[tensor];
        line->tensors[tensor].violates_override = false;
        bool hosted =
            problem->tensors[tensor].residency != RESIDENCY_TRANSIENT && !schedule->resident[tensor];
        line->hosted_bytes += hosted ? problem_host_bytes(problem, tensor) : 0;
    }
}

static void load_run(timeline *line, const run_schedule *schedule, int32_t index)
{
    const op_facts *op = schedule_op(schedule, index);
    int32_t last_bucket = line->bucket_count - 1;
    int32_t bucket = index == 0 ? 0 : last_bucket;
    if (index > 0 && index < schedule->run_count - 1) {
        bucket = 1 + (int32_t)((int64_t)(index - 1) * (last_bucket - 1) / (schedule->run_count - 2));
    }
    if (!make_room_for(line, op)) {
        return;
    }
    int32_t run = link_run(line, schedule->runs[index].op, line->runs[bucket + 1].before);
    line->opening_run = index == 0 ? run : line->opening_run;
    line->closing_run = run;
    for (int32_t i = 0; i < op->operand_count; i++) {
        int32_t tensor = op->operands[i].tensor;
        int32_t use = add_use(line, op->operands[i], run);
        line->tensors[tensor].uses[use].swapped =
            schedule->uses[schedule->runs[index].first_use + i].swapped &&
            line->problem->tensors[tensor].may_swap;
    }
}

void timeline_load(timeline *line, const run_schedule *schedule, int32_t bucket_count)
{
    if (!line->problem) {
        allocate(line, schedule->problem, bucket_count);
    }
    line->failed |= schedule->failed;
    if (line->failed) {
        return;
    }
    empty(line, schedule);
    for (int32_t index = 0; index < schedule->run_count && !line->failed; index++) {
        load_run(line, schedule, index);
    }
    for (int32_t tensor = 0; tensor < line->problem->tensor_count && !line->failed; tensor++) {
        /* Each call counts a use and its two neighbours. */
        for (int32_t use = 0; use < line->tensors[tensor].count; use += 3) {
            account_around(line, tensor, use + 1);
        }
    }
    for (int32_t i = 0; i < line->live_count && !line->failed; i++) {
        account_passing(line, line->live_runs[i]);
    }
    timeline_commit(line);
}

void timeline_store(const timeline *line, run_schedule *schedule)
{
    const planning_problem *problem = line->problem;
    schedule->failed |= line->failed;
    schedule_open(schedule, problem);
    for (int32_t tensor = 0; !schedule->failed && tensor < problem->tensor_count; tensor++) {
        schedule->resident[tensor] = line->tensors[tensor].resident;
    }
    for (int32_t run = line->opening_run; !schedule->failed && run != line->closing_run;) {
        run = line->runs[run].after;
        if (run == line->closing_run) {
            schedule_close(schedule);
        } else if (line->runs[run].op != NONE) {
            schedule_add(schedule, line->runs[run].op);
        }
    }
    for (int32_t tensor = 0; !schedule->failed && tensor < problem->tensor_count; tensor++) {
        int32_t use = schedule->last_uses[tensor];
        for (int32_t index = line->tensors[tensor].count - 1; index > 0; index--) {
            schedule->uses[use].swapped =
                schedule->uses[use].previous != NONE && timeline_is_swapped(line, tensor, index);
            use = schedule->uses[use].earlier;
        }
    }
}

void timeline_release(timeline *line)
{
    for (int32_t tensor = 0; line->tensors && tensor < line->problem->tensor_count; tensor++) {
        memory_free(line->tensors[tensor].uses);
    }
    memory_free(line->runs);
    memory_free(line->live_runs);
    memory_free(line->edits);
    pool_release(&line->pool);
    *line = (timeline){0};
}
