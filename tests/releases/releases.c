/* What users stored with a release must open whole in every later one. The folders beside this file were
 * written by the releases that they are named after, and are never edited. */
#include <math.h>

#include "tests/cli/program.h"

static int copy_releases(void **state)
{
    (void)state;
    assert_shell("cp -r '%s/0.1' .", RELEASES_FOLDER);
    return 0;
}

typedef struct {
    const char *job;
    const char *state_hash; /* after the two steps that the checkpoint holds */
    double third_loss;
} stored_run;

static const stored_run runs[] = {
    {"--out 0.1/gpt2 --model gpt2 --set layers=1 --set width=8 --set heads=2 --set vocab=128 --set context=8 "
     "--data 0.1/notes.txt",
     "29e99cd54809973b0fb3033d211d3d27", 4.82996988},
    {"--out 0.1/resnet --model resnet20 --set blocks=1 --set width=2 --set image=8 --optimizer sgd",
     "89d1c1917f90020ce9b1225e7bab3bbf", 2.76500010},
};

static void a_run_of_release_0_1_goes_on(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        program loaded = program_run_well("train %s --batch 2 --device ref --resume --steps 2", runs[i].job);
        assert_int_equal(event_count(&loaded, "step"), 0);
        assert_string_equal(summary_text(&loaded, "state_hash"), runs[i].state_hash);

        /* Another math library may round otherwise. */
        program longer = program_run_well("train %s --batch 2 --device ref --resume --steps 3", runs[i].job);
        assert_int_equal(event_count(&longer, "step"), 1);
        assert_true(fabs(summary_number(&longer, "loss") - runs[i].third_loss) < 1e-5);
        program_release(&loaded);
        program_release(&longer);
    }
}

static void a_trace_and_a_plan_of_release_0_1_mean_the_same(void **state)
{
    (void)state;
    static const struct {
        const char *key;
        double value;
    } recorded[] = {
        {"budget_bytes", 29312},
        {"device_peak_bytes", 29184},
        {"host_peak_bytes", 24576},
        {"unconstrained_bytes", 58624},
        {"out_bytes", 27392},
        {"in_bytes", 33280},
        {"replays", 3},
        {"compute_seconds", 280.348e-6},
        {"predicted_step_seconds", 286.996e-6},
    };
    program checked = program_run_well("plan --trace 0.1/trace.json --plan 0.1/plan.json");
    for (size_t i = 0; i < COUNT_OF(recorded); i++) {
        double found = summary_number(&checked, recorded[i].key);
        require(fabs(found / recorded[i].value - 1) < 1e-9, "%s is %.9g", recorded[i].key, found);
    }
    program_release(&checked);
}

static void a_machine_of_release_0_1_is_planned_for(void **state)
{
    (void)state;
    program planned = program_run_well("plan " TINY_MLP " --machine 0.1/machine.json");
    assert_string_equal(summary_text(&planned, "machine"), "a small card");
    assert_true(summary_number(&planned, "budget_bytes") == 1 << 30);
    program_release(&planned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_of_release_0_1_goes_on),
        cmocka_unit_test(a_trace_and_a_plan_of_release_0_1_mean_the_same),
        cmocka_unit_test(a_machine_of_release_0_1_is_planned_for),
    };
    return cmocka_run_group_tests(tests, copy_releases, NULL);
}
