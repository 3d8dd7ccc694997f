/* The public functions of a trainrt_study, which give out a plan's timeline. */
#include <inttypes.h>

#include "base/error.h"
#include "base/growable.h"
#include "base/memory.h"
#include "runtime/estimate/plan_timeline.h"

trainrt_status trainrt_study_create(const trainrt_trace *trace, const trainrt_plan *plan,
                                    trainrt_study **study, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    REQUIRE_ARGUMENT(plan, error);
    REQUIRE_ARGUMENT(study, error);
    TRY(plan_check(trace, plan, error)); /* it may be another trace's */
    trainrt_study *made = NEW(trainrt_study);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *made = (trainrt_study){.trace = trace, .plan = plan};
    trainrt_status status = plan_timeline_fill(made, error);
    if (status != TRAINRT_OK) {
        trainrt_study_destroy(made);
        return status;
    }
    *study = made;
    return TRAINRT_OK;
}

void trainrt_study_destroy(trainrt_study *study)
{
    if (study != NULL) {
        memory_free(study->spans);
        memory_free(study->blocks);
        memory_free(study->tensors);
        memory_free(study->ops);
        memory_free(study->told_choices);
        memory_free(study);
    }
}

trainrt_status trainrt_study_describe(const trainrt_study *study, trainrt_study_report *report,
                                      trainrt_error *error)
{
    REQUIRE_ARGUMENT(study, error);
    return growable_write(report, &study->totals, sizeof study->totals, "trainrt_study_report", error);
}

static trainrt_status write_item(void *theirs, const void *items, size_t item_bytes, int64_t index,
                                 int64_t count, const char *type_name, trainrt_error *error)
{
    if (index < 0 || index >= count) {
        return FAIL(error, TRAINRT_INVALID, "the study has %" PRId64 " of %s, and none of index %" PRId64,
                    count, type_name, index);
    }
    return growable_write(theirs, (const char *)items + (size_t)index * item_bytes, item_bytes, type_name,
                          error);
}

trainrt_status trainrt_study_span(const trainrt_study *study, int64_t index, trainrt_span *span,
                                  trainrt_error *error)
{
    REQUIRE_ARGUMENT(study, error);
    return write_item(span, study->spans, sizeof *span, index, study->totals.span_count, "trainrt_span",
                      error);
}

trainrt_status trainrt_study_block(const trainrt_study *study, int64_t index, trainrt_block *block,
                                   trainrt_error *error)
{
    REQUIRE_ARGUMENT(study, error);
    return write_item(block, study->blocks, sizeof *block, index, study->totals.block_count, "trainrt_block",
                      error);
}

trainrt_status trainrt_study_tensor(const trainrt_study *study, int64_t index, trainrt_tensor_story *story,
                                    trainrt_error *error)
{
    REQUIRE_ARGUMENT(study, error);
    if (index >= 0 && index < study->trace->tensor_count && study->told_choices[index] > 0) {
        const char *reason = plan_choice_reason(study->plan, study->told_choices[index] - 1);
        if (reason == NULL) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        study->tensors[index].reason = reason;
    }
    return write_item(story, study->tensors, sizeof *story, index, study->trace->tensor_count,
                      "trainrt_tensor_story", error);
}

trainrt_status trainrt_study_op(const trainrt_study *study, int64_t index, trainrt_op_cost *cost,
                                trainrt_error *error)
{
    REQUIRE_ARGUMENT(study, error);
    return write_item(cost, study->ops, sizeof *cost, index, study->trace->op_count, "trainrt_op_cost",
                      error);
}
