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

/* None names a rate, so each has the 1e-3 of its day. Each was stopped after the first of its three steps. */
static void a_stopped_run_of_release_0_1_resumes_by_its_own_command(void **state)
{
    (void)state;
    static const struct {
        const char *job;
        double third_loss;
    } stopped[] = {
        {"--out 0.1/lora --model 0.1/base --data 0.1/notes.txt --lora 2", 4.85686111},
        /* Their checkpoints hold frozen weights in f32, where the folder and its configuration say bf16. */
        {"--out 0.1/bf16_lora --model 0.1/bf16 --data 0.1/notes.txt --lora 2", 4.85475206},
        {"--out 0.1/random_lora --model 0.1/bf16/config.json --data 0.1/notes.txt --lora 2", 4.85898256},
        {"--out 0.1/synthetic --model 0.1/base --optimizer sgd", 4.85237503},
        {"--out 0.1/corpus/run --model 0.1/base/config.json --data 0.1/corpus --optimizer sgd", 4.85850716},
        /* Its template asks for the date. */
        {"--out 0.1/chat --model 0.1/base/config.json --set context=128 --tokenizer 0.1/words "
         "--data 0.1/chats.jsonl --optimizer sgd",
         4.87070084},
        /* Its classes are the folders 0 to 10, in the order of their names as text. */
        {"--out 0.1/images --model mlp --set layers=1 --set width=4 --set image=4 --data 0.1/numbered "
         "--optimizer sgd",
         2.77703834}};
    for (size_t i = 0; i < COUNT_OF(stopped); i++) {
        program run = program_run_well("train %s --batch 2 --device ref --steps 3 --resume", stopped[i].job);
        assert_int_equal(event_count(&run, "step"), 2);
        assert_true(number_in(event_at(&run, "step", 1), "lr") == 1e-3);
        assert_true(fabs(summary_number(&run, "loss") - stopped[i].third_loss) < 2e-6);
        assert_exits(0, "4/4", "train %s --batch 2 --device ref --steps 4 --resume", stopped[i].job);
        program_release(&run);
    }
    assert_shell("head -c 2000 0.1/lora/checkpoints/step-0000000004.ckpt >note && "
                 "for words in 'files with the hash' 2024-07-26T00:00:00 'began_in_first_release.: true'; do "
                 "grep -aq \"$words\" note || exit 1; done");
    assert_shell("cd 0.1/bf16_lora/checkpoints && grep -aq 'base bf16 128x8' step-0000000004.ckpt");
}

static void a_finished_run_of_release_0_1_keeps_its_model_and_validates_again(void **state)
{
    (void)state;
    const char *job =
        "train --data 0.1/notes.txt --validation 30% --batch 2 --device ref --out 0.1/tuned --resume";
    assert_shell("cp -r 0.1/base edited && printf x | dd of=edited/model.safetensors conv=notrunc bs=1 "
                 "seek=6000 status=none");
    assert_exits(2, "--model was files with the fingerprint", "%s --model edited --steps 2", job);
    assert_exits(2, "CHANGELOG.md", "%s --model 0.1/base --steps 2 --validation 50%%", job);

    program same = program_run_well("%s --model 0.1/base --steps 2", job);
    assert_string_equal(summary_text(&same, "state_hash"), "57569b45a7a319d396c73dbb66b56d08");
    assert_int_equal(event_count(&same, "validation"), 1);
    assert_true(fabs(summary_number(&same, "test_loss") - 4.84768613) < 2e-6);
    program longer = program_run_well("%s --model 0.1/base --steps 3", job);
    assert_true(fabs(summary_number(&longer, "test_loss") - 4.84426785) < 2e-6);
    program_release(&same);
    program_release(&longer);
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
        cmocka_unit_test(a_stopped_run_of_release_0_1_resumes_by_its_own_command),
        cmocka_unit_test(a_finished_run_of_release_0_1_keeps_its_model_and_validates_again),
        cmocka_unit_test(a_trace_and_a_plan_of_release_0_1_mean_the_same),
        cmocka_unit_test(a_machine_of_release_0_1_is_planned_for),
    };
    return cmocka_run_group_tests(tests, copy_releases, NULL);
}
