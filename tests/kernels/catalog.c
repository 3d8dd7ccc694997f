/* What the library says of its built-in ops is what they do. */
#include <math.h>
#include <string.h>

#include "tests/runtime/support.h"

static trainrt_builtin_op_setting_report setting_of(const char *op, int32_t index)
{
    trainrt_builtin_op_setting_report setting = {.size = sizeof setting};
    assert_ok(trainrt_builtin_op_describe_setting(op, index, &setting, &error));
    return setting;
}

static trainrt_status apply_with(const char *op, const trainrt_setting *settings, int32_t count,
                                 trainrt_error *error)
{
    trainrt_graph *g = new_graph();
    trainrt_graph_apply(g, op, NULL, NULL, 0, settings, count);
    trainrt_status status = trainrt_graph_status(g, error);
    trainrt_graph_destroy(g);
    return status;
}

static void every_op_is_described_and_keeps_to_its_ranges(void **state)
{
    (void)state;
    const char *previous = "";
    for (int32_t index = 0; trainrt_builtin_op_name(index) != NULL; index++) {
        const char *op = trainrt_builtin_op_name(index);
        require(strcmp(previous, op) < 0, "%s comes after %s", op, previous);
        previous = op;
        trainrt_builtin_op_report report = {.size = sizeof report};
        assert_ok(trainrt_builtin_op_describe(op, &report, &error));
        require(report.inputs != NULL && report.summary != NULL, "%s lacks its inputs or its summary", op);
        assert_in_range(report.required_inputs, 1, report.most_inputs);

        trainrt_setting settings[TRAINRT_MAX_OP_SETTINGS];
        assert_in_range(report.setting_count, 0, COUNT_OF(settings));
        for (int32_t i = 0; i < report.setting_count; i++) {
            trainrt_builtin_op_setting_report setting = setting_of(op, i);
            settings[i] = (trainrt_setting){setting.name, INFINITY};
            assert_fails(apply_with(op, settings, i + 1, &error), TRAINRT_INVALID, setting.range);
            settings[i].value = isnan(setting.default_value) ? 1 : setting.default_value;
        }
        /* With the settings in range, what is refused is the lack of inputs. */
        assert_fails(apply_with(op, settings, report.setting_count, &error), TRAINRT_INVALID,
                     "inputs, not 0");
    }
    assert_string_not_equal(previous, "");
}

static void defaults_are_told_from_settings_without_one(void **state)
{
    (void)state;
    trainrt_builtin_op_setting_report heads = setting_of("attention", 0);
    assert_string_equal(heads.name, "heads");
    assert_string_equal(heads.range, "a whole number from 1 to 65536");
    assert_true(heads.is_required && isnan(heads.default_value));
    trainrt_builtin_op_setting_report key_heads = setting_of("attention", 1);
    assert_true(!key_heads.is_required && isnan(key_heads.default_value));
    trainrt_builtin_op_setting_report epsilon = setting_of("rms_norm", 0);
    assert_true(!epsilon.is_required && epsilon.default_value == 1e-6);
}

static void bad_questions_are_refused(void **state)
{
    (void)state;
    trainrt_builtin_op_report report = {.size = sizeof report};
    trainrt_builtin_op_setting_report setting = {.size = sizeof setting};
    assert_null(trainrt_builtin_op_name(-1));
    assert_fails(trainrt_builtin_op_describe("columns", &report, &error), TRAINRT_INVALID, "no such op");
    assert_fails(trainrt_builtin_op_describe(NULL, &report, &error), TRAINRT_INVALID, "NULL");
    assert_fails(trainrt_builtin_op_describe("relu", NULL, &error), TRAINRT_INVALID, "NULL");
    assert_fails(trainrt_builtin_op_describe_setting("relu", 0, &setting, &error), TRAINRT_INVALID,
                 "no setting 0");
    assert_fails(trainrt_builtin_op_describe_setting("gelu", -1, &setting, &error), TRAINRT_INVALID,
                 "no setting -1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_is_described_and_keeps_to_its_ranges),
        cmocka_unit_test(defaults_are_told_from_settings_without_one),
        cmocka_unit_test(bad_questions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
