/* Tests of `plan` for other machines, of its exports, and of `sweep`. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "tests/cli/program.h"

/* The rule of a classic policy is far quicker than the search. */
#define CARD_JOB TINY_GPT " --machine rtx4090 --effort low --policy on-demand"
#define WIDE_MLP "--model mlp --set layers=4 --set width=256 --machine titanx --effort low"

static const char hostile_trace[] =
    "{\"format\": \"trainrt-trace\", \"version\": 1, \"alignment\": 1, \"name\": \"<!--<script>\","
    " \"link\": {\"out_bytes_per_s\": 1000, \"in_bytes_per_s\": 1000},"
    " \"tensors\": [{\"name\": \"</script><b>\", \"bytes\": 100, \"kind\": \"activation\"},"
    "               {\"name\": \"=1+1\", \"bytes\": 150, \"kind\": \"activation\"}],"
    " \"ops\": [{\"name\": \" @SUM(1)\", \"seconds\": 1, \"writes\": [0], \"replayable\": false},"
    "           {\"name\": \"a,\\\"b\\\"\\nc\", \"seconds\": 1, \"writes\": [1]},"
    "           {\"name\": \"-2+3\", \"seconds\": 1, \"reads\": [1]},"
    "           {\"name\": \"x;=1\", \"seconds\": 1, \"reads\": [0]}]}";

/* For free. */
static char *read_scratch(const char *name)
{
    FILE *file = fopen(scratch_path(name).text, "re");
    char *text = NULL;
    size_t capacity = 0;
    require(file && getdelim(&text, &capacity, '\0', file) > 0, "%s is missing or empty", name);
    fclose(file);
    return text;
}

static int count_in(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++) {
        count++;
    }
    return count;
}

static void assert_near(double value, double expected)
{
    require(fabs(value - expected) <= 1e-6 * fabs(expected), "%.10g is not %.10g", value, expected);
}

static void a_card_gives_the_budget_and_labels_its_estimates(void **state)
{
    (void)state;
    program run = program_run_well("plan " CARD_JOB);
    assert_true(summary_number(&run, "budget_bytes") == (double)(24 * GIB));
    assert_true(json_is_true(json_object_get(event_at(&run, "summary", 0), "estimated")));
    assert_contains(run.messages, "a step, estimated");
    assert_contains(run.messages, "a sample, estimated");
    double need_bytes = 0;
    for (size_t i = 0; i < event_count(&run, "need"); i++) {
        need_bytes += number_in(event_at(&run, "need", i), "bytes");
    }
    assert_true(need_bytes == summary_number(&run, "unconstrained_bytes"));
    assert_contains(run.messages, "h.*.mlp.c_fc");
    assert_true(number_in(event_at(&run, "peak_layer", 0), "bytes") >=
                number_in(event_at(&run, "peak_layer", 1), "bytes"));
    program_release(&run);
}

static void a_slow_link_is_named_as_the_limit(void **state)
{
    (void)state;
    program fitting = program_run_well("plan " CARD_JOB);
    program slow = program_run_well("plan " CARD_JOB " --budget 20%% --link-speed 1MB/s");
    program replaying = program_run_well("plan " WIDE_MLP " --set layers=16 --batch 8192 --link-speed 1e15 "
                                         "--policy recompute --budget 60%%");
    assert_string_equal(summary_text(&slow, "limit"), "link");
    assert_string_equal(summary_text(&replaying, "limit"), "replays");
    assert_near(summary_number(&slow, "compute_seconds") + summary_number(&slow, "replay_seconds") +
                    summary_number(&slow, "stall_seconds"),
                summary_number(&slow, "predicted_step_seconds"));
    assert_true(summary_number(&fitting, "slowdown") < summary_number(&slow, "slowdown"));
    program_release(&fitting);
    program_release(&slow);
    program_release(&replaying);
}

static void the_largest_batch_fits_and_the_next_does_not(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"batch", "largest_batch", WIDE_MLP " --budget 6MiB"},
        {"seq", "largest_seq", CARD_JOB " --set context=512 --budget 1MiB"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *job = cases[i][2];
        program found = program_run_well("plan %s --link-speed 2GB/s --largest %s --max-slowdown 100%%", job,
                                         cases[i][0]);
        int largest = (int)summary_number(&found, cases[i][1]);
        program next = program_run_well("plan %s --link-speed 2GB/s --%s %d", job, cases[i][0], largest + 1);
        assert_true(largest > 1 && summary_number(&found, "slowdown") <= 2);
        assert_true(summary_number(&next, "slowdown") > 2);
        program_release(&found);
        program_release(&next);
    }
    assert_exits(0, "a batch of 5 takes", "plan " WIDE_MLP " --largest batch --batch 5");
    assert_exits(3, "not even a batch of 1 fits", "plan " WIDE_MLP " --largest batch --budget 1KiB");
    assert_exits(3, "no batch stays within 1.1 x",
                 "plan " WIDE_MLP " --largest batch --batch 4 --budget 4MiB");
}

#define FORGERY "\\u001b[2J\\nresult"
#define ESCAPED "\\x1b[2J\\nresult"

static void names_cannot_forge_a_line(void **state)
{
    (void)state;
    scratch_text("forged.json",
                 "{\"format\": \"trainrt-trace\", \"version\": 1, \"alignment\": 1,"
                 " \"link\": {\"out_bytes_per_s\": 1000, \"in_bytes_per_s\": 1000},"
                 " \"name\": \"trace" FORGERY "\","
                 " \"tensors\": [{\"name\": \"a" FORGERY "\", \"bytes\": 100, \"kind\": \"activation\"},"
                 "               {\"name\": \"b" FORGERY "\", \"bytes\": 150, \"kind\": \"activation\"}],"
                 " \"ops\": [{\"name\": \"c" FORGERY "\", \"seconds\": 1, \"writes\": [0]},"
                 "           {\"name\": \"d" FORGERY "\", \"seconds\": 1, \"writes\": [1]},"
                 "           {\"name\": \"e" FORGERY "\", \"seconds\": 1, \"reads\": [0]}]}");
    const char *const commands[] = {
        "plan --trace forged.json --budget 150 --explain", "plan --trace forged.json --budget 10",
        "plan --trace \"$(printf 'a\\033[2J\\nresult')\"",
        "sweep --trace forged.json --budget 150,200 --keep \"$(printf 'z\\033[2J\\nresult')\""};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        program run = program_run("%s 2>&1", commands[i]);
        assert_contains(run.output, ESCAPED);
        assert_null(strchr(run.output, '\x1b'));
        assert_null(strstr(run.output, "\nresult"));
        program_release(&run);
    }
}

static void names_stay_text_in_every_export(void **state)
{
    (void)state;
    scratch_text("trace.json", hostile_trace);
    assert_exits(0, "the report is in",
                 "plan --trace trace.json --report page.html "
                 "--save-tensors tensors.csv --save-ops ops.csv --save-timeline timeline.json");
    char *page = read_scratch("page.html");
    char *tensors = read_scratch("tensors.csv");
    char *ops = read_scratch("ops.csv");
    assert_int_equal(count_in(page, "</script"), 2);
    assert_int_equal(count_in(page, "<script"), 2);
    assert_int_equal(count_in(page, "<!--") + count_in(page, "<b>"), 0);
    assert_contains(tensors, "\n</script><b>,,activation,100,0,3,1,keep,");
    assert_contains(tensors, "\n\"'=1+1\",,activation,150,1,2,1,keep,");
    static const char *const lines[] = {"\n\"' @SUM(1)\",", "\n\"a,\"\"b\"\"\nc\",", "\n\"'-2+3\",",
                                        "\n\"x;=1\","};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_contains(ops, lines[i]);
    }
    json_t *timeline = json_load_file(scratch_path("timeline.json").text, 0, NULL);
    assert_non_null(timeline);
    json_decref(timeline);
    free(page);
    free(tensors);
    free(ops);
}

typedef struct {
    double in_bytes;
    double out_bytes;
    double replays;
    double end_microseconds[3];
} process_totals;

static process_totals add_up_process(const json_t *events, int process)
{
    process_totals totals = {0};
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (!text_equal(text_in(event, "ph"), "X") || number_in(event, "pid") != process) {
            continue;
        }
        const char *category = text_in(event, "cat");
        double bytes = json_number_value(json_object_get(json_object_get(event, "args"), "bytes"));
        totals.in_bytes += text_equal(category, "in") ? bytes : 0;
        totals.out_bytes += text_equal(category, "out") ? bytes : 0;
        totals.replays += text_equal(category, "replay");
        double *end = &totals.end_microseconds[(int)number_in(event, "tid") % 10];
        require(number_in(event, "ts") >= *end - 1e-4, "two slices of one queue overlap");
        *end = number_in(event, "ts") + number_in(event, "dur");
    }
    return totals;
}

static void a_run_moves_what_its_plan_says_and_shows_it(void **state)
{
    (void)state;
    const char *device = HAS_CPU_DEVICE ? "cpu" : "ref";
    assert_shell("echo '{\"format\": \"trainrt-machine\", \"version\": 1, \"like\": \"p100\", "
                 "\"device\": \"%s\", \"threads\": 1}' > here.json",
                 device);
    program planned = program_run_well(
        "plan " TINY_GPT " --machine here.json --effort low --budget 30%% --save-plan plan.json");
    program run = program_run_well("train " TINY_GPT " --device %s --threads 1 --plan plan.json --steps 4 "
                                   "--save-timeline timeline.json --report run.html --compare none",
                                   device);
    assert_true(summary_number(&planned, "unconstrained_bytes") ==
                summary_number(&run, "unconstrained_bytes"));
    assert_true(summary_number(&planned, "out_bytes") > 0);
    json_t *timeline = json_load_file(scratch_path("timeline.json").text, 0, NULL);
    for (int process = 1; process <= 2; process++) {
        process_totals totals = add_up_process(json_object_get(timeline, "traceEvents"), process);
        assert_true(totals.out_bytes == summary_number(&planned, "out_bytes"));
        assert_true(totals.in_bytes == summary_number(&planned, "in_bytes"));
        assert_true(totals.replays == summary_number(&planned, "replays"));
        assert_true(totals.end_microseconds[0] > 0);
    }
    assert_non_null(summary_text(&run, "energy_meter"));
    json_decref(timeline);
    program_release(&planned);
    program_release(&run);
}

static void a_sweep_agrees_with_plan_and_goes_on_past_a_refusal(void **state)
{
    (void)state;
    program sweep =
        program_run_well("sweep " CARD_JOB " --batch 2..8 --budget 1%%,50%%..100%%+50 --csv points.csv");
    program one = program_run_well("plan " CARD_JOB " --batch 4 --budget 50%%");
    assert_int_equal(event_count(&sweep, "point"), 9);
    assert_true(summary_number(&sweep, "fitting_points") == 6);
    assert_string_equal(text_in(event_at(&sweep, "point", 3), "status"), "does_not_fit");
    const json_t *point = event_at(&sweep, "point", 4);
    assert_true(number_in(point, "batch") == 4);
    assert_string_equal(text_in(point, "budget"), "50%");
    assert_string_equal(text_in(point, "basis"), "estimated");
    assert_true(number_in(point, "step_seconds") == summary_number(&one, "predicted_step_seconds"));
    char *csv = read_scratch("points.csv");
    assert_int_equal(count_in(csv, "\n"), 10);
    assert_contains(csv, ",batch,budget,status,basis,");
    free(csv);
    program_release(&sweep);
    program_release(&one);
}

static void a_slower_core_hides_more_copies_and_saves_energy(void **state)
{
    (void)state;
    program sweep = program_run_well("sweep " WIDE_MLP " --set width=4096 --batch 4096 --budget none,700MiB "
                                     "--policy swap --link-speed 2GB/s --clock 100%%,70%%");
    const json_t *full = event_at(&sweep, "point", 0);
    const json_t *slower = event_at(&sweep, "point", 1);
    assert_true(number_in(slower, "step_seconds") > number_in(full, "step_seconds"));
    assert_true(number_in(slower, "joules_per_step") < number_in(full, "joules_per_step"));
    assert_true(number_in(event_at(&sweep, "point", 3), "slowdown") <
                number_in(event_at(&sweep, "point", 2), "slowdown"));
    program_release(&sweep);
}

static void families_and_real_runs_are_swept(void **state)
{
    (void)state;
    program family = program_run_well("sweep --family rnn --machine v100 --set layers=1 --seq 2,3");
    program real = program_run_well("sweep --run --device ref --effort low " TINY_MLP
                                    " --batch 2 --steps 3 --budget none,95%%");
    assert_int_equal(event_count(&family, "point"), 6);
    assert_string_equal(text_in(event_at(&family, "point", 2), "model"), "gru");
    assert_true(number_in(event_at(&family, "point", 2), "flop_utilization") > 0);
    assert_string_equal(text_in(event_at(&real, "point", 1), "basis"), "measured");
    assert_true(number_in(event_at(&real, "point", 1), "out_bytes") > 0);
    program_release(&family);
    program_release(&real);
}

static void bad_questions_are_refused_with_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"plan --model mlp --machine rtx9090", "the machines are titanx, p100"},
        {"plan --model mlp --machine absent.json", "absent.json"},
        {"plan --model mlp --machine h100 --device cpu", "--device has no meaning together with --machine"},
        {"plan --model mlp --clock 80%", "--clock needs --machine"},
        {"plan --model mlp --machine h100 --clock fast", "not a clock"},
        {"plan --model mlp --machine h100 --clock 9GHz", "is not between"},
        {"train --model mlp --machine h100", "a flag of plan, sweep"},
        {"plan --model mlp --largest width", "neither batch nor seq"},
        {"plan --model mlp --largest seq", "--seq has no meaning for mlp"},
        {"plan --model mlp --largest batch --budget 50%", "a --budget in bytes"},
        {"plan --model mlp --largest batch --max-slowdown 0.5", "not a slowdown"},
        {"plan --model mlp --max-slowdown 2", "no meaning without --largest"},
        {"plan --model mlp --report absent/page.html", "cannot write absent/page.html"},
        {"plan --model mlp --report same --save-ops same", "would write over same"},
        {"plan --model mlp --report page.html --compare auto,best", "no policy \"best\""},
        {"plan --model mlp --machine this --device ref", "its speed is not measured"},
        {"sweep", "sweep needs --model"},
        {"sweep --family gan", "not fc, cnn or rnn"},
        {"sweep --model mlp --batch 8..2", "a range rises"},
        {"sweep --model mlp --batch 2,,4", "an empty item"},
        {"sweep --model mlp --batch 2,many", "'many' is not a whole number"},
        {"sweep --model mlp --batch 1..9999+1", "more than 1024 values"},
        {"sweep --model mlp --budget 1MiB..1GiB", "in one unit"},
        {"sweep --model mlp --policy auto,best", "no policy \"best\""},
        {"sweep --model mlp --set width", "KEY=VALUES"},
        {"sweep --model mlp --machine h100 --set depth=1,2", "no setting 'depth'"},
        {"sweep --model mlp --machine h100 --run", "takes no --machine"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_exits(2, cases[i][1], "%s", cases[i][0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_card_gives_the_budget_and_labels_its_estimates),
        cmocka_unit_test(a_slow_link_is_named_as_the_limit),
        cmocka_unit_test(the_largest_batch_fits_and_the_next_does_not),
        cmocka_unit_test(names_cannot_forge_a_line),
        cmocka_unit_test(names_stay_text_in_every_export),
        cmocka_unit_test(a_run_moves_what_its_plan_says_and_shows_it),
        cmocka_unit_test(a_sweep_agrees_with_plan_and_goes_on_past_a_refusal),
        cmocka_unit_test(a_slower_core_hides_more_copies_and_saves_energy),
        cmocka_unit_test(families_and_real_runs_are_swept),
        cmocka_unit_test(bad_questions_are_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
