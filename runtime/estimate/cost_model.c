/* The cost model: estimates an op's time from a roofline, corrected by the timings of a machine.
 *
 * A roofline has the right shape, but real kernels lie anywhere from a tenth of it to, with Winograd's
 * algorithm, above it. So a machine keeps timings, and an op takes the ratio to the roofline that the same
 * kernel had on the most similar work. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "runtime/estimate/machine.h"

/* Between two works, a factor in arithmetic a byte counts for this many times a factor in size. */
#define INTENSITY_WEIGHT 1.5
/* Keeps one timing of much the same work from outvoting all its noisy neighbours. */
#define NEAREST_DISTANCE_SQUARED 0.05

/* Widening and packing a stored weight takes a processor about as long as multiplying so many rows by it. */
#define WIDENING_ROWS 16

static double widening_flops(const graph_node *node)
{
    const tensor_type *inputs = node->signature.inputs;
    bool widens = node->op->op_class == OP_CLASS_MATMUL && inputs[1].dtype != inputs[0].dtype;
    return widens ? 2.0 * WIDENING_ROWS * (double)type_elements(&inputs[1]) : 0;
}

op_work work_of_node(const graph_node *node)
{
    const op_signature *signature = &node->signature;
    op_work work = {.flops = node->op->flops != NULL ? node->op->flops(signature) + widening_flops(node) : 0,
                    .is_bf16 = signature->input_count > 0 && signature->inputs[0].dtype == TRAINRT_BF16};
    for (int32_t i = 0; i < signature->input_count; i++) {
        int passes = op_role(node->op->input_roles, i) == ROLE_UPDATED ? 2 : 1;
        work.bytes += passes * (double)type_bytes(&signature->inputs[i]);
    }
    double written_bytes = 0;
    for (int32_t i = 0; i < signature->output_count; i++) {
        written_bytes += (double)type_bytes(&signature->outputs[i]);
    }
    const op_def *op = node->op;
    work.bytes = written_bytes + (op->read_bytes != NULL ? op->read_bytes(signature) : work.bytes);
    work.weight_bytes = op->weight != NULL ? (double)type_bytes(op->weight(signature)) : 0;
    snprintf(work.kernel, sizeof work.kernel, "%s", signature->op);
    if (op->append_variant != NULL) {
        op->append_variant(signature, work.kernel, sizeof work.kernel);
    }
    return work;
}

/* The slower of arithmetic and of one pass over the operands. */
static double roofline_seconds(const op_work *work, const device_facts *facts, double clock_share)
{
    double flops_per_s = clock_share * (work->is_bf16 ? facts->bf16_flops_per_s : facts->f32_flops_per_s);
    return facts->launch_seconds + fmax(work->flops / flops_per_s, work->bytes / facts->memory_bytes_per_s);
}

typedef enum { SAME_KERNEL, SAME_OP, SAME_CLASS, LIKENESS_COUNT } likeness;

static bool is_alike(const op_work *a, const op_work *b, likeness wanted)
{
    if (wanted == SAME_CLASS) {
        return (a->flops > 0) == (b->flops > 0);
    }
    size_t length = wanted == SAME_OP ? strcspn(a->kernel, " ") : strlen(a->kernel);
    bool ends_alike = b->kernel[length] == '\0' || (wanted == SAME_OP && b->kernel[length] == ' ');
    return a->is_bf16 == b->is_bf16 && strncmp(a->kernel, b->kernel, length) == 0 && ends_alike;
}

static double distance_squared(const op_work *a, const op_work *b)
{
    double size = log((a->bytes + 1) / (b->bytes + 1));
    double intensity =
        a->flops > 0 && b->flops > 0 ? INTENSITY_WEIGHT * (log(a->flops / b->flops) - size) : 0;
    /* Few pixels under a large weight can have the bytes and the arithmetic of many under a small one. */
    double weight = a->weight_bytes > 0 && b->weight_bytes > 0 ? log(a->weight_bytes / b->weight_bytes) : 0;
    return size * size + intensity * intensity + weight * weight;
}

/* A geometric mean in which the nearest timings count most. 0 if there is none that is so alike. */
static double ratio_to_roofline(const op_work *work, const device_facts *facts, likeness wanted)
{
    const trainrt_machine *machine = facts->machine;
    double sum = 0;
    double weights = 0;
    for (int32_t i = 0; i < machine->timing_count; i++) {
        const op_timing *timing = &machine->timings[i];
        if (is_alike(work, &timing->work, wanted)) {
            double weight = pow(distance_squared(work, &timing->work) + NEAREST_DISTANCE_SQUARED, -2);
            /* It was measured at the full clock. */
            sum += weight *
                   log(timing->seconds / roofline_seconds(&timing->work, facts, 1 / machine->clock_share));
            weights += weight;
        }
    }
    return weights > 0 ? exp(sum / weights) : 0;
}

double estimate_seconds(const op_work *work, const device_facts *facts)
{
    double ratio = 0;
    for (likeness wanted = 0; facts->machine != NULL && ratio == 0 && wanted < LIKENESS_COUNT; wanted++) {
        ratio = ratio_to_roofline(work, facts, wanted);
    }
    return fmin((ratio > 0 ? ratio : 1) * roofline_seconds(work, facts, 1), LARGEST_SECONDS);
}
