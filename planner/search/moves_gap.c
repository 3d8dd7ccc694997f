/* Moves that change what becomes of a tensor in a gap: keep, swap or replay. */
#include <string.h>

#include "planner/search/moves.h"

/* The chance that a gap is drawn among those that span a tight bucket. Measured: half is flat, and always
 * doing so slows the plan for U-Net by 3% or more. */
#define FOCUS_CHANCE 0.5
/* The chance that a replay goes just after the last use of one of its sources, instead of just before its
 * reader. Measured: flat. */
#define EARLY_REPLAY_CHANCE 0.3

/* The other constants of this file are not tuned. */

/* The chance that a tight bucket's gap is of a tensor used within so many runs of it. */
#define NEARBY_CHANCE 0.1
enum { NEARBY_RUNS = 24 };
/* The chance of taking a kept gap that is too short to span a bucket. */
#define SHORT_GAP_CHANCE 0.1
/* The chance that move_deepen swaps a replay's source instead of replaying it too. */
#define SWAP_INPUT_CHANCE 0.2
/* Between two ways of making a move when nothing speaks for either. */
#define EVEN_CHANCE 0.5
/* move_deepen weighs a source by its bytes and its gap. The weight shrinks by these factors if
 * the source is needed later anyway, and if it is swapped. A random factor from LEAST_NOISE to
 * 1 + LEAST_NOISE follows. */
#define NEEDED_LATER_WEIGHT 0.02
#define SWAPPED_WEIGHT 0.1
#define LEAST_NOISE 0.25

/* The draws after which a move gives up finding something to change. */
enum { MOST_DRAWS = 24 };
/* With more gaps than this, a tensor's gap may be drawn by time instead of by index. */
enum { MANY_GAPS = 4 };
/* State that becomes resident has its first gap swapped once in this many times, and so its last. */
enum { END_SWAP_ODDS = 4 };
/* State that moves to the host swaps its gaps over a random length, up to this part of the step. */
enum { LONG_SPAN_DIVISOR = 4 };
/* When a replay is removed, a result under this part of its op's bytes is kept and never swapped. */
enum { SMALL_RESULT_DIVISOR = 64 };
/* Limits the recursion that removes the replays which served only a removed one. */
enum { DEEPEST_CLEANUP = 200 };

typedef struct {
    int32_t tensor;
    int32_t use; /* that ends it */
} tensor_gap;

/* The length in buckets of the gap that a use ends, or -1 if the use creates the tensor. */
static int32_t span_of(const timeline *line, int32_t tensor, int32_t use)
{
    if (line->tensors[tensor].uses[use].needs == NONE) {
        return -1;
    }
    return timeline_bucket(line, tensor, use) - timeline_bucket(line, tensor, use - 1);
}

/* The use that ends a gap which lies just before a run or a marker, or 0. */
static int32_t gap_over(const mover *self, int32_t tensor, int32_t run)
{
    const timeline *line = self->line;
    int32_t use = timeline_find(line, tensor, run);
    return use < line->tensors[tensor].count ? use : 0;
}

static int32_t longer_of_two_gaps(mover *self, int32_t tensor)
{
    int32_t gap_count = self->line->tensors[tensor].count - 1;
    if (gap_count < 1) {
        return 0;
    }
    if (gap_count > MANY_GAPS && draw_chance(self, EVEN_CHANCE)) {
        return gap_over(self, tensor, draw_below(self, self->line->bucket_count));
    }
    int32_t first = 1 + draw_below(self, gap_count);
    int32_t second = 1 + draw_below(self, gap_count);
    return span_of(self->line, tensor, first) >= span_of(self->line, tensor, second) ? first : second;
}

/* The larger of two operands of a run that is not far from `run`. */
static int32_t draw_nearby(mover *self, int32_t run)
{
    timeline *line = self->line;
    bool forward = draw_below(self, 2);
    for (int32_t hops = 1 + draw_below(self, 1 + draw_below(self, NEARBY_RUNS)); hops > 0; hops--) {
        run = run == line->opening_run || run == line->closing_run
                  ? run
                  : (forward ? line->runs[run].after : line->runs[run].before);
    }
    const op_facts *op = line->runs[run].op == NONE ? NULL : &line->problem->ops[line->runs[run].op];
    if (!op || op->operand_count == 0) {
        return self->draws[draw_below(self, self->draw_count)];
    }
    int32_t first = op->operands[draw_below(self, op->operand_count)].tensor;
    int32_t second = op->operands[draw_below(self, op->operand_count)].tensor;
    return line->problem->tensors[first].bytes > line->problem->tensors[second].bytes ? first : second;
}

static bool draw_gap(mover *self, bool to_replay, tensor_gap *gap)
{
    timeline *line = self->line;
    bool focused = draw_chance(self, FOCUS_CHANCE);
    int32_t run = focused ? draw_tight_run(self) : NONE;
    bool nearby = run != NONE && draw_chance(self, NEARBY_CHANCE);
    for (int32_t i = 0; i < MOST_DRAWS; i++) {
        int32_t tensor = nearby ? draw_nearby(self, run) : self->draws[draw_below(self, self->draw_count)];
        const tensor_facts *facts = &line->problem->tensors[tensor];
        line->work += WORK_DRAW_GAP;
        if (!(to_replay ? facts->may_replay : facts->may_swap)) {
            continue;
        }
        int32_t use = run != NONE ? gap_over(self, tensor, run) : longer_of_two_gaps(self, tensor);
        int32_t span = use > 0 ? span_of(line, tensor, use) : -1;
        if (span > 1 || (span >= 0 && (run != NONE || timeline_is_swapped(line, tensor, use) ||
                                       draw_chance(self, SHORT_GAP_CHANCE)))) {
            *gap = (tensor_gap){tensor, use};
            return true;
        }
    }
    return false;
}

static bool flip_residency(mover *self, int32_t tensor)
{
    timeline *line = self->line;
    const timeline_tensor *used = &line->tensors[tensor];
    if (line->problem->tensors[tensor].residency != RESIDENCY_EITHER) {
        return false;
    }
    timeline_set_resident(line, tensor, !used->resident);
    int32_t ends = draw_below(self, END_SWAP_ODDS);
    timeline_set_swapped(line, tensor, 1, used->resident && ends == 0);
    timeline_set_swapped(line, tensor, used->count - 1, used->resident && ends == 1);
    if (draw_chance(self, EVEN_CHANCE)) {
        int32_t long_span = 1 + draw_below(self, line->bucket_count / LONG_SPAN_DIVISOR + 1);
        for (int32_t use = 2; use < used->count - 1; use++) {
            timeline_set_swapped(line, tensor, use,
                                 !used->resident && span_of(line, tensor, use) > long_span);
        }
    }
    return true;
}

bool move_residency(mover *self)
{
    for (int32_t i = 0; i < MOST_DRAWS; i++) {
        self->line->work += WORK_DRAW_STATE;
        if (flip_residency(self, self->draws[draw_below(self, self->draw_count)])) {
            return true;
        }
    }
    return false;
}

bool move_swap(mover *self)
{
    timeline *line = self->line;
    tensor_gap gap;
    if (!draw_gap(self, false, &gap)) {
        return false;
    }
    if (timeline_is_offloaded(line, gap.tensor, gap.use)) {
        return flip_residency(self, gap.tensor);
    }
    timeline_set_swapped(line, gap.tensor, gap.use, !line->tensors[gap.tensor].uses[gap.use].swapped);
    return true;
}

/* Whether a run is one of several of its op, and nothing reads what it makes. */
static bool is_useless(const timeline *line, int32_t run)
{
    int32_t op = line->runs[run].op;
    if (op == NONE || line->run_counts[op] < 2) {
        return false;
    }
    const op_facts *facts = &line->problem->ops[op];
    for (int32_t i = 0; i < facts->operand_count; i++) {
        tensor_access used = facts->operands[i];
        if (used.needs != used.leaves &&
            !timeline_dies(line, used.tensor, timeline_find(line, used.tensor, run))) {
            return false;
        }
    }
    return true;
}

/* Removes a run, then the runs that began what it updated, and those that served it alone. */
static void remove_with_helpers(timeline *line, int32_t run, int32_t depth)
{
    const op_facts *facts = &line->problem->ops[line->runs[run].op];
    if (facts->pinned && line->first_runs[line->runs[run].op] == run) {
        return;
    }
    int32_t marker = line->runs[run].bucket;
    int64_t label = line->runs[run].label;
    timeline_remove(line, run);
    for (int32_t i = 0; i < facts->operand_count && depth < DEEPEST_CLEANUP && !line->failed; i++) {
        tensor_access used = facts->operands[i];
        const timeline_tensor *tensor = &line->tensors[used.tensor];
        if (used.needs == NONE || line->problem->tensors[used.tensor].residency != RESIDENCY_TRANSIENT) {
            continue;
        }
        int32_t use = timeline_find(line, used.tensor, marker + 1) - 1;
        while (use >= 0 && line->runs[tensor->uses[use].run].label > label) {
            use--;
        }
        if (use < 0 || tensor->uses[use].needs == tensor->uses[use].leaves) {
            continue;
        }
        int32_t helper = tensor->uses[use].run;
        if (is_useless(line, helper) ||
            (used.needs != used.leaves && line->run_counts[line->runs[helper].op] > 1)) {
            remove_with_helpers(line, helper, depth + 1);
        }
    }
}

bool move_unreplay(mover *self)
{
    timeline *line = self->line;
    for (int32_t i = 0; i < MOST_DRAWS && line->live_count > line->problem->op_count; i++) {
        int32_t run = line->live_runs[draw_below(self, line->live_count)];
        const op_facts *facts = &line->problem->ops[line->runs[run].op];
        line->work += WORK_DRAW_REPLAY;
        if (line->run_counts[line->runs[run].op] < 2) {
            continue;
        }
        bool swap_instead = line->problem->may_swap && draw_chance(self, EVEN_CHANCE);
        for (int32_t k = 0; k < facts->operand_count; k++) {
            tensor_access used = facts->operands[k];
            const tensor_facts *tensor = &line->problem->tensors[used.tensor];
            int32_t use = timeline_find(line, used.tensor, run);
            if (used.needs == NONE && use == 0) {
                return false;
            }
            if (swap_instead && used.needs != used.leaves && tensor->may_swap &&
                !timeline_dies(line, used.tensor, use) &&
                tensor->bytes >= facts->least_bytes / SMALL_RESULT_DIVISOR) {
                timeline_set_swapped(line, used.tensor, use + 1, true);
            }
        }
        remove_with_helpers(line, run, 0);
        return true;
    }
    return false;
}

static bool add_to_chain(mover *self, int32_t op)
{
    timeline *line = self->line;
    replay_chain *chain = &self->chain;
    int32_t index = 0;
    while (index < chain->count && line->runs[chain->runs[index]].op < op) {
        index++;
    }
    if (index < chain->count && line->runs[chain->runs[index]].op == op) {
        return true;
    }
    if (chain->count == LONGEST_CHAIN || !line->problem->ops[op].may_replay) {
        return false;
    }
    int32_t run = timeline_insert(
        line, op, line->runs[index < chain->count ? chain->runs[index] : chain->anchor].before);
    if (run == NONE) {
        return false;
    }
    memmove(&chain->runs[index + 1], &chain->runs[index], (size_t)(chain->count++ - index) * sizeof(int32_t));
    chain->runs[index] = run;
    return true;
}

/* Adds the ops that make a version of a tensor, and those that make again what they would see changed. */
static bool remake(mover *self, int32_t tensor, int32_t version)
{
    timeline *line = self->line;
    const tensor_facts *facts = &line->problem->tensors[tensor];
    for (int32_t made = 0; made <= version; made++) {
        if (!facts->may_replay || !add_to_chain(self, facts->producers[made])) {
            return false;
        }
    }
    for (int32_t i = 0; line->violations && i < self->chain.count; i++) {
        int32_t run = self->chain.runs[i];
        const op_facts *op = &line->problem->ops[line->runs[run].op];
        for (int32_t k = 0; k < op->operand_count; k++) {
            tensor_access used = op->operands[k];
            int32_t use = timeline_find(line, used.tensor, run);
            int32_t count = self->chain.count;
            if (used.needs != NONE &&
                (use == 0 || line->tensors[used.tensor].uses[use - 1].leaves != used.needs)) {
                return line->problem->tensors[used.tensor].may_replay &&
                       add_to_chain(self, line->problem->tensors[used.tensor].producers[used.needs]) &&
                       self->chain.count > count && remake(self, used.tensor, used.needs);
            }
        }
    }
    return true;
}

/* If the chain makes a tensor again before anything has read its earlier copy, the run that made that
 * copy is removed. */
static void remove_overtaken(mover *self, int32_t tensor)
{
    timeline *line = self->line;
    int32_t use = timeline_find(line, tensor, self->chain.runs[0]) - 1;
    if (use < 0 || line->violations) {
        return;
    }
    const timeline_use *last = &line->tensors[tensor].uses[use];
    if (last->needs != last->leaves && is_useless(line, last->run)) {
        remove_with_helpers(line, last->run, 0);
    }
}

static bool replay_at(mover *self, int32_t tensor, int32_t version, int32_t anchor)
{
    self->chain.count = 0;
    self->chain.anchor = anchor;
    return remake(self, tensor, version);
}

bool replay_before(mover *self, int32_t tensor, int32_t use)
{
    timeline_use reader = self->line->tensors[tensor].uses[use];
    return replay_at(self, tensor, reader.needs, reader.run);
}

/* Where an early replay goes: just after the last use of one of the tensor's sources, if that is within
 * the gap, so that the source need not last longer. Otherwise at the gap's end. */
static int32_t anchor_by_input(mover *self, tensor_gap gap)
{
    const timeline *line = self->line;
    const timeline_use *uses = line->tensors[gap.tensor].uses;
    const op_facts *producer = &line->problem->ops[line->problem->tensors[gap.tensor].producers[0]];
    tensor_access input = producer->operands[draw_below(self, producer->operand_count)];
    int32_t last = timeline_find(line, input.tensor, uses[gap.use].run) - 1;
    const timeline_run *run = last < 0 ? NULL : &line->runs[line->tensors[input.tensor].uses[last].run];
    return run && run->label > line->runs[uses[gap.use - 1].run].label ? run->after : uses[gap.use].run;
}

bool move_replay(mover *self)
{
    tensor_gap gap;
    if (!draw_gap(self, true, &gap)) {
        return false;
    }
    timeline_use reader = self->line->tensors[gap.tensor].uses[gap.use];
    int32_t anchor = draw_chance(self, EARLY_REPLAY_CHANCE) ? anchor_by_input(self, gap) : reader.run;
    if (!replay_at(self, gap.tensor, reader.needs, anchor)) {
        return false;
    }
    remove_overtaken(self, gap.tensor);
    return true;
}

/* A replay makes its sources last until it runs. This finds the source for which that costs most, with
 * some noise. */
static bool find_stretched_gap(mover *self, tensor_gap *found)
{
    timeline *line = self->line;
    double most = 0;
    for (int32_t i = 0; i < self->chain.count; i++) {
        int32_t run = self->chain.runs[i];
        const op_facts *op = &line->problem->ops[line->runs[run].op];
        line->work += WORK_FIND_USE * op->operand_count;
        for (int32_t k = 0; k < op->operand_count; k++) {
            int32_t tensor = op->operands[k].tensor;
            int32_t use = timeline_find(line, tensor, run);
            if (!line->problem->tensors[tensor].may_replay || op->operands[k].needs == NONE || use == 0) {
                continue;
            }
            int32_t past = timeline_find(line, tensor, self->chain.anchor);
            double weight = timeline_dies(line, tensor, past - 1) ? 1 : NEEDED_LATER_WEIGHT;
            weight *= timeline_is_swapped(line, tensor, use) ? SWAPPED_WEIGHT : 1;
            weight *= span_of(line, tensor, use) * (double)line->problem->tensors[tensor].bytes;
            weight *= LEAST_NOISE + random_unit(&self->random);
            if (weight > most) {
                most = weight;
                *found = (tensor_gap){tensor, use};
            }
        }
    }
    return most > 0;
}

bool move_deepen(mover *self)
{
    timeline *line = self->line;
    tensor_gap gap = {0};
    if (!find_stretched_gap(self, &gap)) {
        return false;
    }
    const timeline_use *use = &line->tensors[gap.tensor].uses[gap.use];
    if (line->problem->tensors[gap.tensor].may_swap && !use->swapped &&
        draw_chance(self, SWAP_INPUT_CHANCE)) {
        timeline_set_swapped(line, gap.tensor, gap.use, true);
        return true;
    }
    int32_t count = self->chain.count;
    if (!remake(self, gap.tensor, use->needs) || self->chain.count == count) {
        return false;
    }
    remove_overtaken(self, gap.tensor);
    return true;
}
