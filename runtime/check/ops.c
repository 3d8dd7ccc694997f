/* Runs the table of ops on a device, and boils the outcome down to a few findings. */
#include <math.h>

#include "base/text.h"
#include "runtime/check/check.h"
#include "runtime/check/conformance/conformance.h"

/* A fault that ruins the device fails every later case, and the first few say all there is to say. */
#define MOST_FAILURES_SHOWN 4

typedef struct {
    int32_t cases;
    int32_t failures;
    int32_t failures_shown;
    const char *last_failed_op;
    double worst_error;
    const char *worst_op;
} tally;

static void run_case(device *target, int32_t index, const char *op, tally *sum, const finding_sink *sink)
{
    trainrt_error failure;
    double worst_error = 0;
    sum->cases++;
    if (conformance_run(target, index, &worst_error, &failure) == TRAINRT_OK) {
        sum->worst_op = worst_error > sum->worst_error ? op : sum->worst_op;
        sum->worst_error = fmax(sum->worst_error, worst_error);
        return;
    }
    sum->failures++;
    if (!text_equal(op, sum->last_failed_op) && sum->failures_shown++ < MOST_FAILURES_SHOWN) {
        report_finding(sink, "op", TRAINRT_FAILED, index, "%s", failure.message);
    }
    sum->last_failed_op = op;
}

static void check_dtype(device *target, trainrt_dtype dtype, const char *name, const finding_sink *sink)
{
    tally sum = {.last_failed_op = "", .worst_op = "all"};
    for (int32_t index = 0, count = conformance_case_count(); index < count; index++) {
        conformance_case described = conformance_describe(index);
        if (described.dtype == dtype) {
            run_case(target, index, described.op, &sum, sink);
        }
    }
    if (sum.failures > 0) {
        report_finding(sink, name, TRAINRT_FAILED, sum.failures, "%d of %d cases fail", sum.failures,
                       sum.cases);
    } else {
        report_finding(sink, name, TRAINRT_PASSED, 0,
                       "%d cases agree with ref; the worst, of %s, is at %.0f%% of its tolerance", sum.cases,
                       sum.worst_op, 100 * sum.worst_error);
    }
}

void check_ops(device *target, const finding_sink *sink)
{
    check_dtype(target, TRAINRT_F32, "ops_f32", sink);
    check_dtype(target, TRAINRT_BF16, "ops_bf16", sink);
}
