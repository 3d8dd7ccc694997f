/* The move that changes the order of runs. A run goes earlier or later, and takes along the runs that it may
 * not pass; sometimes also those on its other side that exist only for its sake. */
#include "base/error.h"
#include "planner/search/moves.h"

/* None of the constants of this file is tuned. */

/* The chance that the run to shift is drawn from a tight bucket. */
#define SHIFT_FOCUS_CHANCE 0.4
/* The chance that runs behind it go along though they need not. */
#define TRAILING_CHANCE 0.4
/* A short shift crosses up to this many buckets, and a long one up to this part of them all. */
enum { SHORT_REACH = 3, LONG_REACH_DIVISOR = 4 };

/* Where a shift ends. An obstacle is a run that the shifted one depends on, or that depends on it. */
typedef enum { STOP_FAR, STOP_NEAR, STOP_AT_OBSTACLE, STOP_BEFORE_OBSTACLE, STOP_AT_NEXT_USE } stop_kind;
/* Each entry is drawn equally often. */
static const stop_kind stop_draws[] = {STOP_FAR,
                                       STOP_NEAR,
                                       STOP_AT_OBSTACLE,
                                       STOP_AT_OBSTACLE,
                                       STOP_BEFORE_OBSTACLE,
                                       STOP_BEFORE_OBSTACLE,
                                       STOP_AT_NEXT_USE,
                                       STOP_AT_NEXT_USE};

typedef struct {
    mover *moves;
    int32_t runs[LARGEST_GROUP];
    int32_t count;
    int32_t direction; /* 1 for later, -1 for earlier */
} run_group;

static int64_t label_of(const timeline *line, int32_t run)
{
    return line->runs[run].label;
}

static bool join(run_group *group, int32_t run)
{
    timeline *line = group->moves->line;
    int32_t op = line->runs[run].op;
    if (line->runs[run].mark == group->moves->mark) {
        return true;
    }
    if (group->count == LARGEST_GROUP || op >= line->problem->op_count || line->problem->ops[op].pinned) {
        return false;
    }
    line->runs[run].mark = group->moves->mark;
    group->runs[group->count++] = run;
    return true;
}

static bool changes(const timeline_use *use)
{
    return use->needs != use->leaves;
}

/* The next use in the given direction that a use may not pass, starting from `from`; or NONE. */
static int32_t next_obstacle(timeline *line, int32_t tensor, int32_t use, int32_t from, int32_t direction)
{
    const timeline_tensor *used = &line->tensors[tensor];
    const tensor_facts *facts = &line->problem->tensors[tensor];
    if (facts->residency != RESIDENCY_TRANSIENT && facts->final_version == 0) {
        return NONE;
    }
    for (int32_t i = from + direction; i >= 0 && i < used->count; i += direction) {
        line->work += WORK_HOP;
        if (changes(&used->uses[use]) || changes(&used->uses[i])) {
            return i;
        }
    }
    return NONE;
}

static int32_t nearest_obstacle(timeline *line, int32_t run, int32_t direction)
{
    const op_facts *op = &line->problem->ops[line->runs[run].op];
    int32_t nearest = direction > 0 ? line->closing_run : line->opening_run;
    for (int32_t i = 0; i < op->operand_count; i++) {
        int32_t tensor = op->operands[i].tensor;
        int32_t use = timeline_find(line, tensor, run);
        int32_t obstacle = next_obstacle(line, tensor, use, use, direction);
        int32_t other = obstacle == NONE ? nearest : line->tensors[tensor].uses[obstacle].run;
        nearest = direction * (label_of(line, other) - label_of(line, nearest)) < 0 ? other : nearest;
    }
    line->work += WORK_FIND_USE * op->operand_count;
    return nearest;
}

/* Adds every run that the group would otherwise pass on its way to `stop`, which it does not pass. */
static bool close_group(run_group *group, int32_t stop)
{
    timeline *line = group->moves->line;
    for (int32_t member = 0; member < group->count; member++) {
        const op_facts *op = &line->problem->ops[line->runs[group->runs[member]].op];
        line->work += WORK_FIND_USE * op->operand_count;
        for (int32_t i = 0; i < op->operand_count; i++) {
            int32_t tensor = op->operands[i].tensor;
            int32_t use = timeline_find(line, tensor, group->runs[member]);
            for (int32_t other = use;
                 (other = next_obstacle(line, tensor, use, other, group->direction)) != NONE;) {
                int32_t run = line->tensors[tensor].uses[other].run;
                if (group->direction * (label_of(line, run) - label_of(line, stop)) >= 0) {
                    break;
                }
                if (!join(group, run)) {
                    return false;
                }
            }
        }
    }
    return true;
}

/* Adds runs that the group would move away from and whose nearest obstacle is in the group, so that the
 * tensors between them do not live longer. */
static void add_trailing_runs(run_group *group, int32_t most)
{
    timeline *line = group->moves->line;
    for (int32_t member = 0; member < group->count && group->count < most; member++) {
        const op_facts *op = &line->problem->ops[line->runs[group->runs[member]].op];
        for (int32_t i = 0; i < op->operand_count && group->count < most; i++) {
            int32_t tensor = op->operands[i].tensor;
            int32_t use = timeline_find(line, tensor, group->runs[member]);
            int32_t other = next_obstacle(line, tensor, use, use, -group->direction);
            int32_t run = other == NONE ? NONE : line->tensors[tensor].uses[other].run;
            if (run != NONE && line->runs[run].op < line->problem->op_count &&
                line->runs[nearest_obstacle(line, run, group->direction)].mark == group->moves->mark) {
                join(group, run);
            }
        }
    }
}

/* A run or marker beyond `run`, at a random distance that is more often short than long. */
static int32_t stop_at_random(mover *self, int32_t run, int32_t direction, int32_t bucket_reach)
{
    const timeline *line = self->line;
    int32_t buckets = draw_below(self, 1 + draw_below(self, bucket_reach + 1));
    int32_t stop = run;
    if (buckets > 0) {
        int32_t bucket = line->runs[run].bucket + direction * buckets + (direction < 0);
        stop = bucket < 1 ? 1 : (bucket >= line->bucket_count ? line->bucket_count - 1 : bucket);
    }
    int32_t end = direction > 0 ? line->closing_run : line->opening_run;
    for (int32_t hops = 2 + draw_below(self, 2 + line->live_count / line->bucket_count);
         hops > 0 && stop != end; hops--) {
        stop = direction > 0 ? line->runs[stop].after : line->runs[stop].before;
    }
    return stop;
}

static int32_t choose_stop(mover *self, int32_t run, int32_t direction)
{
    timeline *line = self->line;
    stop_kind kind = stop_draws[draw_below(self, (int32_t)COUNT_OF(stop_draws))];
    if (kind == STOP_FAR || kind == STOP_NEAR) {
        return stop_at_random(self, run, direction,
                              kind == STOP_NEAR ? SHORT_REACH : line->bucket_count / LONG_REACH_DIVISOR);
    }
    int32_t obstacle = nearest_obstacle(line, run, direction);
    if (kind == STOP_AT_OBSTACLE) {
        return obstacle;
    }
    if (kind == STOP_BEFORE_OBSTACLE) {
        int32_t stop = stop_at_random(self, run, direction,
                                      direction * (line->runs[obstacle].bucket - line->runs[run].bucket));
        return direction * (label_of(line, stop) - label_of(line, obstacle)) < 0 ? stop : obstacle;
    }
    const op_facts *op = &line->problem->ops[line->runs[run].op];
    if (op->operand_count == 0) {
        return obstacle;
    }
    int32_t tensor = op->operands[draw_below(self, op->operand_count)].tensor;
    int32_t use = timeline_find(line, tensor, run) + direction;
    return use >= 0 && use < line->tensors[tensor].count ? line->tensors[tensor].uses[use].run : obstacle;
}

static void sort_group(run_group *group)
{
    const timeline *line = group->moves->line;
    for (int32_t i = 1; i < group->count; i++) {
        int32_t run = group->runs[i];
        int32_t place = i;
        for (; place > 0 && label_of(line, group->runs[place - 1]) > label_of(line, run); place--) {
            group->runs[place] = group->runs[place - 1];
        }
        group->runs[place] = run;
    }
}

static int32_t draw_run(mover *self)
{
    int32_t run = draw_chance(self, SHIFT_FOCUS_CHANCE) ? draw_tight_run(self) : NONE;
    return run != NONE ? run : self->line->live_runs[draw_below(self, self->line->live_count)];
}

bool move_shift(mover *self)
{
    timeline *line = self->line;
    run_group group = {.moves = self, .direction = draw_below(self, 2) ? 1 : -1};
    self->mark++;
    line->work += WORK_SHIFT;
    if (line->live_count < 2 || !join(&group, draw_run(self))) {
        return false;
    }
    const timeline_run *leader = &line->runs[group.runs[0]];
    int32_t stop = choose_stop(self, group.runs[0], group.direction);
    if (group.direction * (label_of(line, stop) - leader->label) <= 0 || stop == leader->after ||
        stop == leader->before) {
        return false;
    }
    if (draw_chance(self, TRAILING_CHANCE)) {
        add_trailing_runs(&group, 2 + draw_below(self, 1 + draw_below(self, LARGEST_GROUP / 2)));
    }
    if (!close_group(&group, stop)) {
        return false;
    }
    sort_group(&group);
    int32_t ops[LARGEST_GROUP];
    for (int32_t i = group.count - 1; i >= 0; i--) {
        ops[i] = line->runs[group.runs[i]].op;
        timeline_remove(line, group.runs[i]);
    }
    int32_t after_run = group.direction > 0 ? line->runs[stop].before : stop;
    for (int32_t i = 0; i < group.count && after_run != NONE; i++) {
        after_run = timeline_insert(line, ops[i], after_run);
    }
    return true;
}
