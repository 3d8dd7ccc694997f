/* Tests of `plan` and `profile`, and of the files that pass between commands. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/cli/program.h"

#define JOB TINY_GPT " --device ref"

/* The first tensor has to leave while the second op's result is there. */
static const char odd_trace[] =
    "{\"format\": \"trainrt-trace\", \"version\": 1, \"alignment\": 1,"
    " \"link\": {\"out_bytes_per_s\": 1000, \"in_bytes_per_s\": 1000, \"latency_s\": 0},"
    " \"tensors\": [{\"name\": \"a \\\"b\\\" \\\\ \\n \\u00e9\", \"bytes\": 100, \"kind\": \"activation\"},"
    "               {\"name\": \"wide\", \"bytes\": 150, \"kind\": \"activation\"}],"
    " \"ops\": [{\"name\": \"first\", \"seconds\": 1, \"writes\": [0], \"replayable\": false},"
    "           {\"name\": \"second\", \"seconds\": 1, \"writes\": [1]},"
    "           {\"name\": \"third\", \"seconds\": 1, \"reads\": [1]},"
    "           {\"name\": \"fourth\", \"seconds\": 1, \"reads\": [0]}]}";

static void assert_same_field(const program *a, const program *b, const char *key)
{
    double difference = summary_number(a, key) - summary_number(b, key);
    require(fabs(difference) <= 1e-9 * summary_number(a, key), "trainrt %s: another %s", b->arguments, key);
}

static void assert_same_plan(const program *a, const program *b)
{
    static const char *const keys[] = {"device_peak_bytes", "unconstrained_bytes", "out_bytes", "in_bytes",
                                       "replays"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_same_field(a, b, keys[i]);
    }
}

static void a_saved_plan_is_checked_timed_and_run(void **state)
{
    (void)state;
    program planned =
        program_run_well("plan " JOB " --budget 40%% --save-plan plan.json --save-trace trace.json.gz");
    program checked = program_run_well("plan --trace trace.json.gz --plan plan.json");
    program followed = program_run_well("train " JOB " --steps 3 --plan plan.json");
    program free_run = program_run_well("train " JOB " --steps 3 --budget none");
    assert_true(json_is_true(json_object_get(event_at(&planned, "summary", 0), "estimated")));
    assert_same_plan(&planned, &checked);
    assert_same_field(&planned, &checked, "predicted_step_seconds");
    assert_same_plan(&planned, &followed);
    assert_same_bits(&free_run, &followed);
    assert_exits(3, "the saved plan needs a --budget",
                 "plan --trace trace.json.gz --plan plan.json --budget 10%%");
    assert_exits(2, "plan.json", "train " JOB " --batch 8 --plan plan.json");
    program_release(&planned);
    program_release(&checked);
    program_release(&followed);
    program_release(&free_run);
}

static void a_failed_run_leaves_older_files_alone(void **state)
{
    (void)state;
    test_path older = scratch_text("older.json", "precious");
    assert_int_equal(symlink(older.text, scratch_path("link.json").text), 0);
    assert_exits(3, "too small", "plan " JOB " --budget 1KiB --save-plan older.json");
    assert_exits(3, "too small", "plan " JOB " --budget 1KiB --save-plan link.json");
    char content[16] = "";
    FILE *file = fopen(older.text, "re");
    require(file && fgets(content, sizeof content, file), "the file is gone or empty");
    fclose(file);
    assert_string_equal(content, "precious");
}

static void decisions_keep_odd_names_in_json(void **state)
{
    (void)state;
    scratch_text("odd.json", odd_trace);
    program run = program_run_well("plan --trace odd.json --budget 200 --swap 'a*' --explain");
    const json_t *decision = event_at(&run, "decision", 0);
    assert_string_equal(text_in(decision, "tensor"), "a \"b\" \\ \n \xc3\xa9");
    assert_string_equal(text_in(decision, "action"), "swap");
    assert_true(strlen(text_in(decision, "reason")) > 0);
    assert_true(summary_number(&run, "out_bytes") == 100);
    assert_true(summary_number(&run, "compute_seconds") == 4);

    program slow = program_run_well("plan --trace odd.json --budget 200 --swap 'a*' --link-speed 10B/s");
    assert_true(summary_number(&slow, "predicted_step_seconds") >= 20);
    program_release(&run);
    program_release(&slow);
}

static void overrides_and_the_host_budget_are_obeyed(void **state)
{
    (void)state;
    program run = program_run("plan " JOB " --budget none --swap 'h.1.mlp.c_fc.weight' --explain");
    assert_status(&run, 0);
    assert_contains(run.output, "swap ");
    assert_contains(run.output, "h.1.mlp.c_fc.weight: ");
    program_release(&run);
    assert_exits(3, "host", "plan " JOB " --budget 30%% --host-budget 4KiB");
}

static void profile_accounts_for_all_the_time(void **state)
{
    (void)state;
    program run = program_run_well("profile " JOB " --budget 50%% --save-trace measured.json");
    program again = program_run_well("plan --trace measured.json");
    assert_true(json_is_false(json_object_get(event_at(&run, "summary", 0), "estimated")));
    assert_same_field(&run, &again, "compute_seconds");
    double seconds = 0;
    for (size_t i = 0; i < event_count(&run, "op_group"); i++) {
        seconds += number_in(event_at(&run, "op_group", i), "seconds");
    }
    assert_true(fabs(seconds / summary_number(&run, "compute_seconds") - 1) < 1e-6);
    assert_true(number_in(event_at(&run, "op", 0), "seconds") >=
                number_in(event_at(&run, "op", 9), "seconds"));
    program_release(&run);
    program_release(&again);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saved_plan_is_checked_timed_and_run),
        cmocka_unit_test(a_failed_run_leaves_older_files_alone),
        cmocka_unit_test(decisions_keep_odd_names_in_json),
        cmocka_unit_test(overrides_and_the_host_budget_are_obeyed),
        cmocka_unit_test(profile_accounts_for_all_the_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
