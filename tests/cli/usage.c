/* Tests of help, and of how bad usage is refused. */
#include <string.h>

#include "tests/cli/program.h"

#define TRAIN "train " TINY_MLP " --device ref "

static void bad_usage_exits_with_2_and_names_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "a command is needed"},
        {"trian", "did you mean 'train'?"},
        {"help dance", "`trainrt --help` lists them"},
        {"train", "--model is needed"},
        {"train gpt2", "'gpt2' belongs to no flag"},
        {"plan", "--model NAME or --trace FILE"},
        {"train --model resnet-50", "did you mean 'resnet50'?"},
        {"train --model GPT2", "did you mean 'gpt2'?"},
        {"train --model unheard-of", "`trainrt models` lists them"},
        {"train --model gpt2 --set heads=5", "not a multiple of heads=5"},
        {"train --model gpt2 --seq 2000", "context=2000"},
        {"train " TINY_GPT " --set vocab=100 --data notes.txt", "beyond the model's vocab"},
        {"profile " TINY_MLP " --device ref --steps 1", "--steps 2 or more"},
        {"plan --trace absent.json", "absent.json"},
        {"plan --trace notes.txt", "notes.txt"},
        {"plan --trace notes.txt --batch 2", "--batch has no meaning together with --trace"},
        {TRAIN "--bugdet 1G", "did you mean '--budget'?"},
        {TRAIN "--batch-size=4", "did you mean '--batch'?"},
        {TRAIN "--learning_rate 1", "did you mean '--lr'?"},
        {TRAIN "--eval_steps=1", "did you mean '--eval-every'?"},
        {TRAIN "--learning 1", "`trainrt train --help` lists them"},
        {"eval --learning_rate 1", "`trainrt eval --help` lists them"},
        {"fine-tune", "did you mean 'train'?"},
        {TRAIN "--budget 512 MiB", "without a space, as in 512MiB"},
        {TRAIN "-lr 1", "did you mean '--lr'?"},
        {TRAIN "--explain", "a flag of plan"},
        {TRAIN "--budget", "--budget needs a value"},
        {TRAIN "--budget --steps 1", "--budget needs a value"},
        {TRAIN "--data=", "--data needs a value"},
        {TRAIN "--tf32=yes", "takes no value"},
        {TRAIN "--budget 12parsecs", "--budget: '12parsecs' is not a size"},
        {TRAIN "--budget -1G", "is not a size"},
        {TRAIN "--budget 0", "for no limit, write none"},
        {TRAIN "--budget 0%", "not a share"},
        {TRAIN "--budget nan%", "not a share"},
        {TRAIN "--link-speed fast", "not a speed"},
        {TRAIN "--batch 0", "--batch: '0' is not a whole number of 1 or more"},
        {TRAIN "--steps 1.5", "not a whole number"},
        {TRAIN "--steps 99999999999999999999", "too large"},
        {TRAIN "--steps 1 --epochs 1", "either --steps or --epochs"},
        {TRAIN "--epochs 1", "synthetic data takes --steps"},
        {TRAIN "--seq 8", "--seq has no meaning for mlp"},
        {TRAIN "--lr 0,1", "--lr: '0,1' is not a number"},
        {TRAIN "--lr -1", "0 or more"},
        {TRAIN "--momentum 0.5", "momentum"},
        {TRAIN "--optimizer lion", "lion"},
        {TRAIN "--schedule steep", "steep"},
        {TRAIN "--policy wishful", "wishful"},
        {TRAIN "--effort heroic", "heroic"},
        {TRAIN "--device abacus", "abacus"},
        {TRAIN "--dtype f8", "neither f32 nor bf16"},
        {TRAIN "--set depth=2", "no setting 'depth'"},
        {TRAIN "--data absent.txt", "absent.txt: No such file"},
        {TRAIN "--data notes.txt", "the model reads images"},
        {TRAIN "--swap-dir absent", "--swap-dir: cannot make a file in absent"},
        {TRAIN "--resume", "--resume has no meaning without --out"},
        {TRAIN "--save-every 2", "--save-every has no meaning without --out"},
        {TRAIN "--out none --resume", "--resume has no meaning with --out none"},
        {TRAIN "--data notes.txt --overwrite", "--overwrite has no meaning without --out"},
        {TRAIN "--out run --resume --overwrite", "either --resume or --overwrite"},
        {TRAIN "--out run --merge-lora", "--merge-lora needs --lora"},
        {TRAIN "--eval-every 2", "--eval-every needs data to validate on"},
        {TRAIN "--validation 100%", "not a share between"},
        {TRAIN "--validation 0.1", "a share is written like 5%"},
        {TRAIN "--tokenizer .", "--tokenizer has no meaning for mlp"},
        {TRAIN "--batch 2000000000 --accumulate 2000000000", "too large"},
        {"train " TINY_GPT " --tokenizer absent", "not a folder with a tokenizer.json"},
        {"train " TINY_GPT " --no-augment", "--no-augment has no meaning"},
        {"train --model ./absent", "./absent"},
        {"eval " TINY_MLP " --lr 1", "eval does not take --lr"},
        {"eval " TINY_MLP " --validation notes.txt", "eval measures --data"},
        {TRAIN "--plan absent.json", "absent.json"},
        {TRAIN "--plan absent.json --policy swap", "--policy has no meaning together with --plan"},
        {TRAIN "--save-plan absent/plan.json", "cannot write absent/plan.json"},
        {TRAIN "--save-trace .", "it is a folder"},
        {TRAIN "--save-trace same.json --save-plan same.json", "would write over same.json"},
        {"train " TINY_GPT " --data notes.txt --save-plan ./notes.txt", "would write over ./notes.txt"},
    };
    scratch_text("notes.txt", "just some words");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        program run = program_run("%s", cases[i][0]);
        assert_status(&run, 2);
        assert_contains(run.messages, cases[i][1]);
        require(!strstr(run.messages, "loss "), "trainrt %s trained before it failed", cases[i][0]);
        program_release(&run);
    }
}

static void a_link_speed_that_the_device_ignores_gets_a_warning(void **state)
{
    (void)state;
    program ignored = program_run_well(TRAIN "--steps 1 --link-speed 1GB/s");
    program studied = program_run_well("plan " TINY_MLP " --machine h100 --link-speed 1GB/s");
    assert_contains(ignored.messages, "only the cpu device can cap it");
    assert_null(strstr(studied.messages, "can cap it"));
    program_release(&ignored);
    program_release(&studied);
}

static void help_lists_only_the_flags_of_its_command(void **state)
{
    (void)state;
    program overview = program_run("--help");
    program plan = program_run("help plan");
    program train = program_run("train -h");
    assert_status(&overview, 0);
    assert_status(&train, 0);
    assert_contains(overview.output, "verify");
    assert_contains(plan.output, "--explain");
    assert_contains(train.output, "--budget SIZE|N%|none");
    assert_contains(train.output, "Policies:\n  auto");
    assert_null(strstr(train.output, "--explain"));
    program_release(&overview);
    program_release(&plan);
    program_release(&train);
}

static void the_version_and_the_models_are_listed(void **state)
{
    (void)state;
    program version = program_run("--version");
    program text = program_run("models");
    program json = program_run_well("models");
    assert_int_equal(strncmp(version.output, "trainrt 0.", strlen("trainrt 0.")), 0);
    assert_contains(text.output, "layers=48 width=1600 heads=25 vocab=50257");
    assert_int_equal(event_count(&json, "model"), (size_t)summary_number(&json, "models"));
    assert_string_equal(text_in(event_at(&json, "model", 1), "name"), "vgg16");
    assert_true(number_in(event_at(&json, "model", 1), "dropout") == 0.5);
    program_release(&version);
    program_release(&text);
    program_release(&json);
}

static void openmp_spins_briefly_unless_the_user_has_chosen(void **state)
{
    (void)state;
    /* The loader tells of each start of a program. */
    const char *starts = "LD_DEBUG=files '" PROGRAM_PATH "' --version 2>&1 | grep -c 'transferring control'";
    assert_shell("test $(env -u OMP_WAIT_POLICY -u GOMP_SPINCOUNT %s) = 2", starts);
    assert_shell("test $(env -u OMP_WAIT_POLICY GOMP_SPINCOUNT=5 %s) = 1", starts);
    assert_shell("test $(env -u GOMP_SPINCOUNT OMP_WAIT_POLICY=active %s) = 1", starts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_usage_exits_with_2_and_names_the_cause),
        cmocka_unit_test(a_link_speed_that_the_device_ignores_gets_a_warning),
        cmocka_unit_test(help_lists_only_the_flags_of_its_command),
        cmocka_unit_test(the_version_and_the_models_are_listed),
        cmocka_unit_test(openmp_spins_briefly_unless_the_user_has_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
