/* Numbers, describes and runs the cases: first those of single kernels, and then those of whole layers. */
#include "runtime/check/conformance/conformance.h"

#include <inttypes.h>

#include "base/text.h"
#include "runtime/check/conformance/layer_rows.h"
#include "runtime/check/conformance/trial.h"

/* Every row of a layer runs in each of these ways. The larger sizes fill whole vectors and leave a tail. */
static const struct {
    trainrt_dtype dtype;
    layer_sizes sizes;
} LAYER_VARIANTS[] = {
    {TRAINRT_F32, {3, 7}},
    {TRAINRT_BF16, {3, 7}},
    {TRAINRT_F32, {19, 72}},
    {TRAINRT_BF16, {19, 72}},
};

enum { VARIANT_COUNT = COUNT_OF(LAYER_VARIANTS) };

typedef struct {
    const layer_row *row; /* NULL if there is no such case */
    trainrt_dtype dtype;
    layer_sizes sizes;
} layer_case;

int32_t conformance_case_count(void)
{
    return experiment_count() + VARIANT_COUNT * layer_row_count();
}

static layer_case layer_case_at(int32_t index)
{
    int32_t first = experiment_count();
    if (index < first || index - first >= VARIANT_COUNT * layer_row_count()) {
        return (layer_case){0};
    }
    index -= first;
    return (layer_case){layer_row_at(index / VARIANT_COUNT), LAYER_VARIANTS[index % VARIANT_COUNT].dtype,
                        LAYER_VARIANTS[index % VARIANT_COUNT].sizes};
}

static trainrt_status run_experiment(device *target, const experiment *e, uint64_t seed, double *worst_error,
                                     trainrt_error *error)
{
    experiment_data data = {0};
    trainrt_status status = experiment_compute(e, seed, &data, error);
    if (status == TRAINRT_OK) {
        status = trial_run(target, e, &data, worst_error, error);
    }
    experiment_free(&data);
    return status;
}

trainrt_status conformance_run(device *target, int32_t index, double *worst_error, trainrt_error *error)
{
    *worst_error = 0;
    experiment e;
    layer_case layer = layer_case_at(index);
    trainrt_status status;
    if (layer.row != NULL) {
        status = layer_row_run(target, layer.row, layer.sizes, layer.dtype, worst_error, error);
    } else if (experiment_at(index, &e)) {
        if (e.widened != ABSENT && !device_widens(&target->facts, e.dtype)) {
            e.tensors[e.widened].type.dtype = e.dtype;
        }
        status = run_experiment(target, &e, (uint64_t)index, worst_error, error);
    } else {
        return FAIL(error, TRAINRT_INVALID, "there is no conformance case %d", index);
    }
    if (status != TRAINRT_OK) {
        conformance_case failed = conformance_describe(index);
        error_add_context(error, "%s (%s)", failed.op, failed.label);
    }
    return status;
}

static void append_shapes(conformance_case *described, const experiment *e, const tensor_id *operands,
                          int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        const tensor_type *type = &e->tensors[operands[i]].type;
        text_append(described->label, sizeof described->label, "%s", type_is_present(type) ? " " : " -");
        for (int32_t axis = 0; axis < type->rank; axis++) {
            text_append(described->label, sizeof described->label, "%s%lld", axis > 0 ? "x" : "",
                        (long long)type->dims[axis]);
        }
    }
}

conformance_case conformance_describe(int32_t index)
{
    layer_case layer = layer_case_at(index);
    if (layer.row != NULL) {
        conformance_case described = {.op = layer.row->op, .dtype = layer.dtype};
        text_append(described.label, sizeof described.label,
                    "%s: the layer and its gradient, B = %" PRId64 ", C = %" PRId64, dtype_name(layer.dtype),
                    layer.sizes.batch, layer.sizes.channels);
        return described;
    }
    experiment e;
    if (!experiment_at(index, &e)) {
        return (conformance_case){.op = ""};
    }
    const experiment_call *subject = experiment_subject(&e);
    conformance_case described = {.op = subject->op, .dtype = e.dtype};
    text_append(described.label, sizeof described.label, "%s:", dtype_name(e.dtype));
    append_shapes(&described, &e, subject->inputs, subject->input_count);
    text_append(described.label, sizeof described.label, "%s", subject->output_count > 0 ? " ->" : "");
    append_shapes(&described, &e, subject->outputs, subject->output_count);
    if (e.row->note != NULL) {
        text_append(described.label, sizeof described.label, ", %s", e.row->note);
    }
    return described;
}
