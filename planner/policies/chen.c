/* Chen's checkpointing. Cut the forward pass into about sqrt(n) segments that save equally many bytes, keep
 * what crosses a cut, and replay each segment but the last once. As in the paper, a few lengths around that
 * are tried. */
#include <math.h>

#include "base/error.h"
#include "planner/policies/policy.h"

/* A cut may move by a third of a segment to where fewer bytes cross it. Not tuned. */
enum { LEEWAY_DIVISOR = 3 };

typedef struct {
    network_labels *labels;
    int32_t *last_forward_ops; /* by tensor */
    double *saved_bytes;       /* by op: of the ops before it */
    double *crossing_bytes;    /* by op: made before it, and used in the forward pass by it or later */
    int32_t *segment_ends;     /* by op */
} segmenter;

/* Returns the number of layers. */
static int32_t measure(segmenter *self)
{
    const network_labels *labels = self->labels;
    const planning_problem *problem = labels->problem;
    int32_t layer_count = 0;
    for (int32_t op = 0; op < labels->forward_count; op++) {
        layer_count += labels->classes[op] != TRACE_CLASS_LIGHT;
        for (int32_t i = 0; i < problem->ops[op].operand_count; i++) {
            self->last_forward_ops[problem->ops[op].operands[i].tensor] = op;
        }
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        if (is_made_forward(labels, tensor)) {
            const tensor_facts *facts = &problem->tensors[tensor];
            self->saved_bytes[facts->producers[0] + 1] += labels->saved[tensor] ? (double)facts->bytes : 0;
            self->crossing_bytes[facts->producers[0] + 1] += (double)facts->bytes;
            self->crossing_bytes[self->last_forward_ops[tensor] + 1] -= (double)facts->bytes;
        }
    }
    for (int32_t op = 1; op <= labels->forward_count; op++) {
        self->saved_bytes[op] += self->saved_bytes[op - 1];
        self->crossing_bytes[op] += self->crossing_bytes[op - 1];
    }
    return layer_count > 1 ? layer_count : labels->forward_count;
}

/* Of the ops near the place where a segment should end, the one that fewest bytes cross to. */
static int32_t find_cut(const segmenter *self, int32_t start, double wanted_bytes, double leeway_bytes)
{
    int32_t count = self->labels->forward_count;
    int32_t best = start + 1;
    while (best < count && self->saved_bytes[best] < wanted_bytes - leeway_bytes) {
        best++;
    }
    for (int32_t op = best; op < count && self->saved_bytes[op] <= wanted_bytes + leeway_bytes; op++) {
        bool nearer =
            fabs(self->saved_bytes[op] - wanted_bytes) < fabs(self->saved_bytes[best] - wanted_bytes);
        double fewer_bytes = self->crossing_bytes[best] - self->crossing_bytes[op];
        best = fewer_bytes > 0 || (fewer_bytes == 0 && nearer) ? op : best;
    }
    return best;
}

static void drop_within_segments(segmenter *self, int32_t segment_count)
{
    const network_labels *labels = self->labels;
    double segment_bytes = self->saved_bytes[labels->forward_count] / segment_count;
    for (int32_t segment = 1, op = 0; op < labels->forward_count; segment++) {
        int32_t end = segment < segment_count
                          ? find_cut(self, op, segment * segment_bytes, segment_bytes / LEEWAY_DIVISOR)
                          : labels->forward_count;
        for (; op < end; op++) {
            self->segment_ends[op] = end;
        }
    }
    for (int32_t tensor = 0; tensor < labels->problem->tensor_count; tensor++) {
        int32_t end = is_made_forward(labels, tensor)
                          ? self->segment_ends[labels->problem->tensors[tensor].producers[0]]
                          : 0;
        labels->marks[tensor] = self->last_forward_ops[tensor] < end && end < labels->forward_count;
    }
}

static void run(plan_selector *selector, network_labels *labels)
{
    /* Numbers of segments, as multiples of sqrt(n): the powers of sqrt(2) from -2 to 3. */
    static const double factors[] = {0.5, 0.71, 1, 1.41, 2, 2.83};
    segmenter self = {
        .labels = labels,
        .last_forward_ops = TAKE(&labels->pool, int32_t, labels->problem->tensor_count),
        .saved_bytes = TAKE(&labels->pool, double, labels->forward_count + 1),
        .crossing_bytes = TAKE(&labels->pool, double, labels->forward_count + 1),
        .segment_ends = TAKE(&labels->pool, int32_t, labels->forward_count),
    };
    if (labels->pool.failed) {
        return;
    }
    double root = sqrt(measure(&self));
    run_schedule schedule = {0};
    for (size_t i = 0; i < COUNT_OF(factors) && selector_has_work_left(selector); i++) {
        drop_within_segments(&self, (int32_t)later(round(factors[i] * root), 2));
        schedule_with_drops(&schedule, labels, labels->marks, false);
        fit_as_it_is(selector, &schedule);
    }
    schedule_release(&schedule);
}

void policy_chen(plan_selector *selector)
{
    with_labels(selector, run);
}
