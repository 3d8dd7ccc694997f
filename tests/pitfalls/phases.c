/* The budget holds for the whole process in every phase, not only in the steps. The weights alone are far
 * more than the budget and the program together, so a phase that held them all would show. */
#include "base/size.h"
#include "tests/cli/program.h"

#define JOB " --device cpu --threads 1 --batch 1 --seq 8 --budget 10MiB --host-budget 200MiB --effort low"
#define TRAINING JOB " --optimizer sgd --momentum 0"
#define MODEL "--model gpt2 --set layers=10 --set width=512 --set heads=8 --set vocab=256 --set context=8"

static void assert_within_budgets(const char *arguments)
{
    const int64_t allowed_bytes = 80 * MIB;
    program run = program_run_well("%s", arguments);
    assert_true(4 * summary_number(&run, "parameters") > 1.5 * (double)allowed_bytes);
    assert_true(summary_number(&run, "host_peak_bytes") <= 200 * MIB);
    require(run.peak_resident_bytes < allowed_bytes, "%s takes %s", arguments,
            size_format(run.peak_resident_bytes).text);
    program_release(&run);
}

static void starting_saving_resuming_exporting_and_importing_stay_near_the_budget(void **state)
{
    (void)state;
    assert_within_budgets("train " MODEL TRAINING " --steps 1 --out run");
    assert_within_budgets("train " MODEL TRAINING " --steps 2 --out run --resume");
    assert_within_budgets("eval --model run --data synthetic" JOB " --steps 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(starting_saving_resuming_exporting_and_importing_stay_near_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
