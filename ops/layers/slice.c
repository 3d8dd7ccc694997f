/* The layer that takes a run of the last axis. It needs no kernel of its own. */
#include "ops/layers/shared.h"

typedef struct {
    int64_t start;
    int64_t count;
} slice_settings;

static trainrt_status slice_shape(shape_query *query, trainrt_error *error)
{
    TRY(shape_like_input(query, error));
    const slice_settings *settings = query->settings;
    tensor_type *y = &query->results[0];
    if (settings->start + settings->count > type_last_dim(y)) {
        return FAIL(error, TRAINRT_INVALID, "it reaches past the last axis of %s", type_format(y).text);
    }
    y->dims[y->rank - 1] = settings->count;
    return TRAINRT_OK;
}

static void slice_expand(expansion *e)
{
    const slice_settings *settings = SETTINGS_OF(slice_settings, e);
    tensor_view x = layer_input(e, 0);
    int64_t before = settings->start;
    int64_t after = type_last_dim(&x.type) - before - settings->count;
    const int64_t widths[] = {before, settings->count, after};
    int32_t skipped = before == 0 ? 1 : 0;
    view_list parts = emit_columns(e->graph, x, widths + skipped, (after == 0 ? 2 : 3) - skipped);
    layer_set_result(e, 0, parts.items[1 - skipped]);
}

const op_def OP_SLICE = {
    .name = "slice",
    .inputs = "x",
    .summary = "`count` elements of the last axis, from `start` on.",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = SETTINGS_DEF(slice_settings, SETTING(slice_settings, start, 0, WHOLE_FROM(0)),
                             SETTING(slice_settings, count, SETTING_REQUIRED, WHOLE_FROM(1))),
    .shape = slice_shape,
    .expand = slice_expand,
};
