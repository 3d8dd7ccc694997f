/* What the commands say of the disk and of a whole update, and the limit on a run's writes. */
#include <math.h>
#include <stdbool.h>

#include "tests/cli/program.h"

#define JOB TINY_GPT " --effort low --budget 40%% --host-budget 128KiB "
#define ON_REF JOB "--device ref "
#define ON_SLOW_DISK JOB "--machine slow.json "

static int write_machine(void **state)
{
    (void)state;
    scratch_text("slow.json", "{\"format\": \"trainrt-machine\", \"version\": 1, \"like\": \"rtx4090\","
                              " \"disk_read_bytes_per_s\": 2e6, \"disk_write_bytes_per_s\": 1e6}");
    return 0;
}

static bool is_near(double a, double b)
{
    return fabs(a - b) <= 1e-5 * fabs(b);
}

static void a_plan_shows_the_disk_in_every_form(void **state)
{
    (void)state;
    program run = program_run_well("plan " ON_SLOW_DISK "--save-trace trace.json --save-plan plan.json"
                                   " --save-timeline timeline.json --save-tensors tensors.csv");
    double seconds = summary_number(&run, "predicted_step_seconds");
    double written_bytes = summary_number(&run, "write_bytes");
    assert_string_equal(summary_text(&run, "limit"), "disk");
    assert_true(summary_number(&run, "host_budget_bytes") == 128 * 1024);
    assert_true(written_bytes > 0 && summary_number(&run, "disk_peak_bytes") > 0);
    assert_true(seconds >= summary_number(&run, "read_bytes") / 2e6 + written_bytes / 1e6);
    assert_true(summary_number(&run, "disk_stall_seconds") > 0.9 * seconds);
    assert_true(is_near(summary_number(&run, "daily_disk_write_bytes"), written_bytes * 86400 / seconds));
    assert_true(is_near(summary_number(&run, "estimated_tokens_per_s"), 4 * 16 / seconds));
    assert_shell("grep -q '\"version\": 2' plan.json && grep -q ',disk,[1-9]' tensors.csv &&"
                 " grep -q '\"write\"' timeline.json && grep -q '\"read\"' timeline.json");

    program checked = program_run_well("plan --trace trace.json --plan plan.json");
    assert_true(is_near(summary_number(&checked, "predicted_step_seconds"), seconds));
    assert_exits(3, "needs a --disk-budget", "plan --trace trace.json --plan plan.json --disk-budget 1KiB");
    assert_exits(3, "disk",
                 "plan --trace trace.json --effort low --budget 40%% --host-budget 64KiB --disk-budget 1KiB");

    program text = program_run("plan " ON_SLOW_DISK);
    assert_contains(text.output, "of 128 KiB\ndisk     holds");
    assert_contains(text.output, "limit    the disk: ");
    assert_contains(text.output, "tokens a second");
    program_release(&run);
    program_release(&checked);
    program_release(&text);
}

static void a_trace_gets_its_disk_from_a_machine(void **state)
{
    (void)state;
    program saved = program_run_well("plan " TINY_GPT " --machine rtx4090 --save-trace flat.json");
    assert_exits(2, "has no disk", "plan --trace flat.json --disk-budget 1GiB");
    program run = program_run_well("plan --trace flat.json --machine slow.json --effort low --budget 40%%"
                                   " --host-budget 128KiB --disk-budget 1GiB");
    assert_true(summary_number(&run, "read_bytes") > 0 &&
                summary_number(&run, "disk_budget_bytes") == 1 << 30);
    program_release(&saved);
    program_release(&run);
}

/* Without a budget only inputs are copied, so each micro-batch adds the same. */
static void the_figures_are_of_all_the_batches_of_an_update(void **state)
{
    (void)state;
    program few = program_run_well("plan " TINY_GPT " --machine rtx4090 --accumulate 2");
    program many = program_run_well("plan " TINY_GPT " --machine rtx4090 --accumulate 200");
    double seconds = summary_number(&many, "predicted_step_seconds");
    assert_true(summary_number(&many, "in_bytes") > 50 * summary_number(&few, "in_bytes"));
    assert_true(summary_number(&many, "flops") > 50 * summary_number(&few, "flops"));
    assert_true(is_near(summary_number(&many, "compute_seconds") + summary_number(&many, "replay_seconds") +
                            summary_number(&many, "stall_seconds"),
                        seconds));
    double bound_seconds = summary_number(&many, "bound_step_seconds");
    assert_true(summary_number(&many, "compute_seconds") <= bound_seconds && bound_seconds <= seconds);
    program_release(&few);
    program_release(&many);
}

static void a_run_that_would_write_too_much_is_refused_at_the_start(void **state)
{
    (void)state;
    program refused = program_run("train " ON_REF "--steps 2000000000 --out refused");
    assert_status(&refused, 3);
    assert_contains(refused.messages, "the run would write");
    assert_contains(refused.messages, "--disk-writes allows 50 TB");
    assert_contains(refused.messages, "--accumulate");
    assert_exits(3, "the run would write", "plan " ON_REF "--steps 2000000000");
    program lifted = program_run_well("plan " ON_REF "--steps 2000000000 --disk-writes none");
    assert_true(summary_number(&lifted, "run_disk_write_bytes") > 50e12);
    program endless = program_run_well("plan " ON_REF "--disk-writes 1KiB");
    assert_null(json_object_get(event_at(&endless, "summary", 0), "run_disk_write_bytes"));
    program_release(&refused);
    program_release(&lifted);
    program_release(&endless);
}

/* Three checkpoints, each of the weights and two moments, and an export: ten times the weights. */
static void checkpoints_count_and_a_resume_counts_the_steps_that_remain(void **state)
{
    (void)state;
#define SAVED TINY_GPT " --device ref --out saved --save-every 1 "
    program planned = program_run_well("plan " SAVED "--steps 3");
    double bytes = summary_number(&planned, "run_disk_write_bytes");
    double weight_bytes = 4 * summary_number(&planned, "parameters");
    assert_true(bytes > 10 * weight_bytes && bytes < 11 * weight_bytes);
    assert_exits(3, "in 3 checkpoints and the export", "train " SAVED "--steps 3 --disk-writes %.0f",
                 bytes - 1);
    program first = program_run_well("train " SAVED "--steps 3 --disk-writes %.0f", bytes);
    assert_exits(3, "in 4 checkpoints", "train " SAVED "--resume --steps 7 --disk-writes %.0f", bytes);
    program second = program_run_well("train " SAVED "--resume --steps 6 --disk-writes %.0f", bytes);
    program_release(&planned);
    program_release(&first);
    program_release(&second);
}

static void checkpoints_by_the_clock_are_spaced_to_suit_the_limit(void **state)
{
    (void)state;
#define LONG_RUN "plan " TINY_GPT " --device ref --out spaced --steps 2000000000 --disk-writes "
    program unlimited = program_run_well(LONG_RUN "none");
    double limit_bytes = round(summary_number(&unlimited, "run_disk_write_bytes") / 10);
    program limited = program_run_well(LONG_RUN "%.0f", limit_bytes);
    assert_true(summary_number(&limited, "run_disk_write_bytes") < limit_bytes / 3);
    program_release(&unlimited);
    program_release(&limited);
}

static void a_job_that_fits_in_ram_needs_no_writes(void **state)
{
    (void)state;
    assert_exits(0, "2/2", "train " TINY_GPT " --device cpu --steps 2 --disk-writes 0 --out none");
}

/* With slow ops and a fast disk, swapping activations is quicker than replaying. */
static void replays_keep_a_run_within_its_limit(void **state)
{
    (void)state;
    scratch_text(
        "fast.json",
        "{\"format\": \"trainrt-machine\", \"version\": 1, \"like\": \"rtx4090\", \"launch_seconds\": 1e-3,"
        " \"disk_read_bytes_per_s\": 2e10, \"disk_write_bytes_per_s\": 2e10}");
#define WIDE                                                                                                 \
    TINY_GPT " --batch 64 --machine fast.json --effort low --budget 30%% --host-budget 1MiB --steps 1000 "
    program free_plan = program_run_well("plan " WIDE);
    double limit_bytes = summary_number(&free_plan, "run_disk_write_bytes") / 2;
    program limited = program_run_well("plan " WIDE "--disk-writes %.0f", limit_bytes);
    assert_true(1000 * summary_number(&limited, "write_bytes") <= limit_bytes);
    assert_true(summary_number(&limited, "replays") > summary_number(&free_plan, "replays"));
    program_release(&free_plan);
    program_release(&limited);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_shows_the_disk_in_every_form),
        cmocka_unit_test(a_trace_gets_its_disk_from_a_machine),
        cmocka_unit_test(the_figures_are_of_all_the_batches_of_an_update),
        cmocka_unit_test(a_run_that_would_write_too_much_is_refused_at_the_start),
        cmocka_unit_test(checkpoints_count_and_a_resume_counts_the_steps_that_remain),
        cmocka_unit_test(checkpoints_by_the_clock_are_spaced_to_suit_the_limit),
        cmocka_unit_test(a_job_that_fits_in_ram_needs_no_writes),
        cmocka_unit_test(replays_keep_a_run_within_its_limit),
    };
    return cmocka_run_group_tests(tests, write_machine, NULL);
}
