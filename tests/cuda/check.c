/* `trainrt check` on the emulated GPU, whose times mean nothing: a sound device passes, and a faulty one
 * fails without stopping the check. */
#include "base/text.h"
#include "tests/cli/program.h"
#include "tests/cuda/support.h"

static void a_sound_device_passes(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    program run = program_run_well("check");
    const char *const names[] = {"device",         "free_bytes",    "ops_f32",        "ops_bf16",
                                 "link_out",       "link_in",       "link_both",      "overlap",
                                 "copies",         "disk_write",    "disk_read",      "disk",
                                 "headroom_bytes", "same_bits_f32", "same_bits_bf16", "speed"};
    assert_int_equal(event_count(&run, "finding"), COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *finding = event_at(&run, "finding", i);
        assert_string_equal(text_in(finding, "name"), names[i]);
        assert_contains(run.messages, text_in(finding, "text"));
        bool has_amount = test_contains(names[i], "bytes") || test_contains(names[i], "link") ||
                          test_contains(names[i], "disk_");
        assert_true(!has_amount || number_in(finding, "value") > 0);
    }
    assert_contains(run.messages, "cuda:0: emulated");
    assert_true(summary_number(&run, "failures") == 0);
    program_release(&run);
}

typedef struct {
    char failed[400];
    char first_reason[1024];
} failure_list;

static void keep_failure(void *context, const trainrt_finding *finding)
{
    failure_list *list = context;
    if (finding->verdict == TRAINRT_FAILED) {
        if (list->failed[0] == '\0') {
            text_append(list->first_reason, sizeof list->first_reason, "%s", finding->text);
        }
        text_append_item(list->failed, sizeof list->failed, finding->name);
    }
}

static void a_faulty_device_fails_every_part(void **state)
{
    (void)state;
    emulator_settings settings = emulator_defaults();
    settings.failing_name = "cudaEventCreateWithFlags";
    use_emulator(settings);
    trainrt_device_options options = gpu_options(NULL);
    failure_list list = {0};
    assert_ok(trainrt_device_check(&options, keep_failure, &list, &error));
    assert_string_equal(
        list.failed,
        "op, op, op, op, ops_f32, op, op, op, op, ops_bf16, copies, disk, same_bits_f32, same_bits_bf16");
    assert_contains(list.first_reason, "cannot create an event");
    assert_emulator_clean();
}

static void bad_usage_is_refused(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    assert_exits(2, "there is no cuda:3", "check --device cuda:3");
    assert_exits(2, "--model", "check --model mlp");
    assert_fails(trainrt_device_check(NULL, NULL, NULL, &error), TRAINRT_INVALID, "handler");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_device_passes),
        cmocka_unit_test(a_faulty_device_fails_every_part),
        cmocka_unit_test(bad_usage_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
