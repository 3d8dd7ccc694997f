/* Tests of `train` and `verify`: that they learn, what they report, and how they stop. */
#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "tests/cli/program.h"
#include "tests/data/samples.h"

#define TRAIN_MLP "train " TINY_MLP " --set image=8 --device ref --batch 4 "
#define ENDLESS "--steps 2000000000"

static double step_number(const program *run, size_t index, const char *key)
{
    return number_in(event_at(run, "step", index), key);
}

static void a_gpt_learns_a_text_by_heart(void **state)
{
    (void)state;
    char text[512] = "";
    for (int i = 0; i < 10; i++) {
        text_append(text, sizeof text, "to be or not to be, ");
    }
    scratch_text("verse.txt.gz", text);
    program run = program_run_well("train " TINY_GPT " --device ref --data verse.txt.gz --batch 2 --steps 60 "
                                   "--lr 1e-2 --budget 50%%");
    assert_int_equal(event_count(&run, "step"), 60);
    assert_true(fabs(step_number(&run, 0, "loss") - log(256)) < 0.2);
    assert_true(summary_number(&run, "loss") < 1.5);
    assert_true(summary_number(&run, "loss") == step_number(&run, 59, "loss"));
    assert_true(summary_number(&run, "budget_bytes") <= summary_number(&run, "unconstrained_bytes") / 2 + 1);
    assert_true(summary_number(&run, "step_seconds") > 0);
    assert_true(summary_number(&run, "compute_seconds") <=
                summary_number(&run, "bound_step_seconds") * 1.001);
    assert_true(summary_number(&run, "bound_step_seconds") <=
                summary_number(&run, "predicted_step_seconds") * 1.001);
    assert_contains(run.messages, "estimated");
    assert_contains(run.messages, "predicted from measured ops");
    assert_contains(run.messages, "60/60");
    assert_null(strchr(run.messages, '\r'));
    program_release(&run);
}

static void a_resnet_learns_images_and_is_tested(void **state)
{
    (void)state;
    write_idx_folder("images", (idx_sample){.training_images = 50, .test_images = 11});
    program run =
        program_run_well("train --model resnet20 --set blocks=1 --set width=4 --device ref --data images "
                         "--batch=8 --epochs=10 --lr=1e-2 --budget=60%%");
    assert_int_equal(event_count(&run, "step"), 60);
    assert_true(summary_number(&run, "accuracy") == 1);
    program_release(&run);
}

static void a_short_test_batch_counts_each_image_once(void **state)
{
    (void)state;
    write_idx_folder("odd", (idx_sample){.training_images = 12, .test_images = 7});
    program whole = program_run_well("train " TINY_MLP " --device ref --data odd --lr 0 --batch 7");
    program split = program_run_well("train " TINY_MLP " --device ref --data odd --lr 0 --batch 5");
    program large = program_run_well("train " TINY_MLP " --device ref --data odd --lr 0 --batch 500");
    assert_true(summary_number(&whole, "accuracy") == summary_number(&split, "accuracy"));
    assert_true(fabs(summary_number(&whole, "test_loss") - summary_number(&split, "test_loss")) < 1e-6);
    assert_true(fabs(summary_number(&whole, "test_loss") - summary_number(&large, "test_loss")) < 1e-6);
    assert_contains(large.messages, "so the batch is 12");
    program_release(&whole);
    program_release(&split);
    program_release(&large);
}

static void every_training_flag_changes_the_result(void **state)
{
    (void)state;
    static const char *const flags[] = {
        "--seed 1",          "--lr 0.5",    "--weight-decay 0.1", "--momentum 0",      "--warmup 2",
        "--schedule cosine", "--clip 0.01", "--dtype bf16",       "--optimizer adamw", "--set dropout=0.5"};
    program plain = program_run_well(TRAIN_MLP "--steps 3 --optimizer sgd");
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        program run = program_run_well(TRAIN_MLP "--steps 3 --optimizer sgd %s", flags[i]);
        require(!text_equal(summary_text(&run, "state_hash"), summary_text(&plain, "state_hash")),
                "%s changes nothing", flags[i]);
        program_release(&run);
    }
    program_release(&plain);
}

static void a_batch_larger_than_one_piece_arrives_whole(void **state)
{
    (void)state;
    /* Two images are 2 MiB. Only sums in another order set the loss of both apart from the mean of each. */
    const char *job = "train --model mlp --set layers=1 --set width=4 --set image=500 --device ref --lr 0";
    program both = program_run_well("%s --batch 2 --steps 1", job);
    program each = program_run_well("%s --batch 1 --steps 2", job);
    double mean = (step_number(&each, 0, "loss") + step_number(&each, 1, "loss")) / 2;
    assert_true(fabs(step_number(&both, 0, "loss") - mean) < 1e-4);
    program_release(&both);
    program_release(&each);
}

static void the_process_stays_near_a_budget_far_below_its_state(void **state)
{
    (void)state;
#if !HAS_CPU_DEVICE || defined(IS_SANITIZED)
    skip();
#endif
    program run = program_run_well(
        "train --model mlp --set layers=24 --device cpu --threads 2 --steps 3 --budget 32MiB");
    assert_true(summary_number(&run, "unconstrained_bytes") > 256 * MIB);
    assert_in_range(run.peak_resident_bytes, 16 * MIB, (32 + 128) * MIB);
    assert_contains(run.messages, "a day at this pace writes");
    program_release(&run);
}

static void a_loss_that_is_not_finite_stops_the_run(void **state)
{
    (void)state;
    program run = program_run(TRAIN_MLP "--steps 50 --optimizer sgd --lr 1e30 --json");
    assert_status(&run, 1);
    assert_contains(run.messages, "the loss is not finite");
    size_t steps = event_count(&run, "step");
    assert_in_range(steps, 2, 10);
    assert_true(json_is_null(json_object_get(event_at(&run, "step", steps - 1), "loss")));
    program_release(&run);
}

static program start_endless_run(void)
{
    program run = program_start(TRAIN_MLP ENDLESS " --json");
    int first = fgetc(run.stream);
    assert_int_equal(ungetc(first, run.stream), '{');
    return run;
}

static void a_signal_finishes_the_step_and_exits_with_130(void **state)
{
    (void)state;
    const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        program run = start_endless_run();
        assert_int_equal(kill(run.process, signals[i]), 0);
        program_wait(&run);
        assert_status(&run, 130);
        program whole = program_run_well(TRAIN_MLP "--steps %.0f", summary_number(&run, "steps"));
        assert_same_bits(&whole, &run);
        program_release(&whole);
        program_release(&run);
    }
}

static void output_that_cannot_be_written_is_an_error(void **state)
{
    (void)state;
    assert_exits(1, "No space left", TRAIN_MLP ENDLESS " --json >/dev/full");
    assert_exits(1, "cannot write to standard output", TRAIN_MLP "--steps 1 >&-");
    assert_exits(1, "cannot write to standard output", "--help >/dev/full");

    program run = start_endless_run();
    fclose(run.stream);
    run.stream = NULL;
    program_wait(&run);
    assert_status(&run, 1);
    assert_contains(run.messages, "Broken pipe");
    program_release(&run);
}

static void verify_compares_a_budget_with_none(void **state)
{
    (void)state;
    program run = program_run_well("verify " TINY_GPT " --device ref --set dropout=0.1");
    program free_run =
        program_run_well("train " TINY_GPT " --device ref --set dropout=0.1 --steps 4 --budget none");
    assert_true(json_is_true(json_object_get(event_at(&run, "summary", 0), "identical")));
    assert_true(summary_number(&run, "budget_bytes") < summary_number(&run, "reference_budget_bytes"));
    assert_string_equal(summary_text(&run, "reference_state_hash"), summary_text(&free_run, "state_hash"));
    assert_same_bits(&run, &free_run);
    assert_null(strstr(run.messages, "same plan"));
    assert_exits(0, "same plan", "verify " TINY_MLP " --device ref --batch 2 --budget none");
    program_release(&run);
    program_release(&free_run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpt_learns_a_text_by_heart),
        cmocka_unit_test(a_resnet_learns_images_and_is_tested),
        cmocka_unit_test(a_short_test_batch_counts_each_image_once),
        cmocka_unit_test(every_training_flag_changes_the_result),
        cmocka_unit_test(a_batch_larger_than_one_piece_arrives_whole),
        cmocka_unit_test(the_process_stays_near_a_budget_far_below_its_state),
        cmocka_unit_test(a_loss_that_is_not_finite_stops_the_run),
        cmocka_unit_test(a_signal_finishes_the_step_and_exits_with_130),
        cmocka_unit_test(output_that_cannot_be_written_is_an_error),
        cmocka_unit_test(verify_compares_a_budget_with_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
