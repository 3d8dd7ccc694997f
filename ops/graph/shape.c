/* What the shape rules share. */
#include <inttypes.h>

#include "base/text.h"
#include "ops/graph/op.h"

type_text type_format(const tensor_type *type)
{
    type_text result = {""};
    text_append(result.text, sizeof result.text, "%s [", dtype_name(type->dtype));
    for (int32_t axis = 0; axis < type->rank; axis++) {
        text_append(result.text, sizeof result.text, "%s%" PRId64, axis > 0 ? ", " : "", type->dims[axis]);
    }
    text_append(result.text, sizeof result.text, "]");
    return result;
}

bool type_equal(const tensor_type *a, const tensor_type *b)
{
    bool equal = a->dtype == b->dtype && a->rank == b->rank;
    for (int32_t axis = 0; equal && axis < a->rank; axis++) {
        equal = a->dims[axis] == b->dims[axis];
    }
    return equal;
}

trainrt_status shape_expect(const tensor_type *type, const char *what, tensor_type expected,
                            trainrt_error *error)
{
    if (type_is_present(type) && !type_equal(type, &expected)) {
        return FAIL(error, TRAINRT_INVALID, "%s must be %s, not %s", what, type_format(&expected).text,
                    type_format(type).text);
    }
    return TRAINRT_OK;
}

trainrt_status shape_expect_dtype(const tensor_type *type, const char *what, trainrt_dtype dtype,
                                  int32_t rank, trainrt_error *error)
{
    if (type_is_present(type) && type->dtype != dtype) {
        return FAIL(error, TRAINRT_INVALID, "%s must be %s, not %s", what, dtype_name(dtype),
                    type_format(type).text);
    }
    if (type_is_present(type) && rank != 0 && type->rank != rank) {
        return FAIL(error, TRAINRT_INVALID, "%s must have %d axes, but is %s", what, rank,
                    type_format(type).text);
    }
    return TRAINRT_OK;
}

trainrt_status shape_like_input(shape_query *query, trainrt_error *error)
{
    query->results[0] = query->inputs[0];
    return shape_expect_dtype(&query->inputs[0], "x", TRAINRT_F32, 0, error);
}

trainrt_status shape_like_both_inputs(shape_query *query, trainrt_error *error)
{
    TRY(shape_like_input(query, error));
    return shape_expect(&query->inputs[1], "b", query->inputs[0], error);
}

trainrt_status shape_slide_window(shape_query *query, image_window window, trainrt_error *error)
{
    const tensor_type *x = &query->inputs[0];
    TRY(shape_expect_dtype(x, "x", TRAINRT_F32, 4, error));
    int64_t spare_rows = x->dims[1] + 2 * window.padding - window.height;
    int64_t spare_columns = x->dims[2] + 2 * window.padding_width - window.width;
    if (spare_rows < 0 || spare_columns < 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "an image of %" PRId64 " x %" PRId64 " is too small for a window of %" PRId64
                    " x %" PRId64,
                    x->dims[1], x->dims[2], window.height, window.width);
    }
    int64_t stride = window.stride;
    query->results[0] =
        TYPE(TRAINRT_F32, x->dims[0], spare_rows / stride + 1, spare_columns / stride + 1, x->dims[3]);
    return TRAINRT_OK;
}
