/* Finds the built-in layers, and describes them to users from their records. */
#include "ops/catalog.h"

#include "base/growable.h"
#include "base/text.h"

/* Every record that is not static, in alphabetical order, up to a NULL. The build writes this list. */
extern const op_def *const op_records[];

/* NULL past the last. */
static const op_def *layer_at(int32_t index)
{
    for (const op_def *const *record = op_records; *record != NULL && index >= 0; record++) {
        if ((*record)->expand != NULL && index-- == 0) {
            return *record;
        }
    }
    return NULL;
}

trainrt_status catalog_find(const char *name, const op_def **op, trainrt_error *error)
{
    for (const op_def *const *record = op_records; *record != NULL; record++) {
        if ((*record)->expand != NULL && text_equal(name, (*record)->name)) {
            *op = *record;
            return TRAINRT_OK;
        }
    }
    char names[sizeof error->message] = "";
    for (int32_t i = 0; layer_at(i) != NULL; i++) {
        text_append_item(names, sizeof names, layer_at(i)->name);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no such op; the ops are %s", names);
}

const char *trainrt_builtin_op_name(int32_t index)
{
    const op_def *layer = layer_at(index);
    return layer != NULL ? layer->name : NULL;
}

trainrt_status trainrt_builtin_op_describe(const char *op, trainrt_builtin_op_report *report,
                                           trainrt_error *error)
{
    REQUIRE_ARGUMENT(op, error);
    REQUIRE_ARGUMENT(report, error);
    const op_def *layer = NULL;
    TRY(catalog_find(op, &layer, error));
    trainrt_builtin_op_report ours = {.size = sizeof ours,
                                      .inputs = layer->inputs,
                                      .summary = layer->summary,
                                      .required_inputs = layer->required_inputs,
                                      .most_inputs = layer->most_inputs,
                                      .setting_count = settings_count(&layer->settings)};
    return growable_write(report, &ours, sizeof ours, "trainrt_builtin_op_report", error);
}

trainrt_status trainrt_builtin_op_describe_setting(const char *op, int32_t index,
                                                   trainrt_builtin_op_setting_report *report,
                                                   trainrt_error *error)
{
    REQUIRE_ARGUMENT(op, error);
    REQUIRE_ARGUMENT(report, error);
    const op_def *layer = NULL;
    TRY(catalog_find(op, &layer, error));
    if (index < 0 || index >= settings_count(&layer->settings)) {
        return FAIL(error, TRAINRT_INVALID, "%s has no setting %d", op, index);
    }
    const setting_def *setting = &layer->settings.items[index];
    trainrt_builtin_op_setting_report ours = {
        .size = sizeof ours,
        .name = setting->name,
        .range = setting->range,
        .default_value = setting->fallback >= setting->least ? setting->fallback : NAN,
        .is_required = isnan(setting->fallback) ? 1 : 0};
    return growable_write(report, &ours, sizeof ours, "trainrt_builtin_op_setting_report", error);
}
