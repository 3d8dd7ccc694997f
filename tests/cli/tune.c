/* Tests of fine-tuning from folder to folder: export, eval, accumulation, freezing and LoRA, and the guards
 * of --out. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "tests/cli/program.h"
#include "tests/data/files.h"
#include "tests/data/samples.h"

#define ON_ROWS " --device ref --data rows.jsonl "
#define TUNE "train --model base" ON_ROWS "--batch 2 --lr 1e-2 "

static int write_base_model(void **state)
{
    (void)state;
    write_uneven_rows("rows.jsonl", 1);
    assert_exits(0, "1/1", "train " TINY_GPT ON_ROWS "--steps 1 --out base");
    return 0;
}

static double evaluated_loss(const char *model, const char *flags)
{
    program run = program_run_well("eval --model %s" ON_ROWS "%s", model, flags);
    double loss = summary_number(&run, "loss");
    assert_true(fabs(summary_number(&run, "perplexity") / exp(loss) - 1) < 1e-12);
    program_release(&run);
    return loss;
}

static void a_tuned_folder_has_the_loss_that_validation_measured(void **state)
{
    (void)state;
    program run = program_run_well(TUNE "--steps 12 --validation rows.jsonl --eval-every 5 --out runs/tuned");
    assert_contains(run.messages, "weights  from base");
    assert_int_equal(event_count(&run, "validation"), 4);
    assert_true(number_in(event_at(&run, "validation", 2), "step") == 10);
    assert_shell("test $(grep -c validation runs/tuned/metrics.jsonl) = 4 && test $(wc -l "
                 "<runs/tuned/metrics.jsonl) = 16");
    double loss = summary_number(&run, "test_loss");
    assert_true(loss < evaluated_loss("base", "") - 0.5);
    assert_true(evaluated_loss("runs/tuned", "--batch 2 --budget 80%") == loss);
    assert_true(fabs(evaluated_loss("runs/tuned", "--batch 7") - loss) < 1e-5);

    assert_exits(0, "12 of 12",
                 TUNE "--steps 12 --validation rows.jsonl --out runs/tuned --resume --save-dtype bf16");
    double rounded = evaluated_loss("runs/tuned", "--batch 2");
    assert_true(rounded != loss && fabs(rounded - loss) < 0.02);
    assert_exits(2, "--model was", TUNE "--model runs/tuned --steps 2 --out base --resume");
    program_release(&run);
}

static void an_image_model_keeps_its_normalisation(void **state)
{
    (void)state;
    write_idx_folder("images", (idx_sample){.training_images = 24, .test_images = 7});
    program run =
        program_run_well("train --model resnet20 --set blocks=1 --set width=4 --device ref --data images "
                         "--batch 7 --steps 3 --out classifier");
    program test = program_run_well("eval --model classifier --device ref --data images");
    assert_shell("grep -q image_mean classifier/preprocessor_config.json");
    assert_true(fabs(summary_number(&test, "loss") - summary_number(&run, "test_loss")) < 1e-5);
    assert_true(summary_number(&test, "accuracy") == summary_number(&run, "accuracy"));
    assert_true(summary_number(&test, "targets") == 7);
    program_release(&run);
    program_release(&test);
}

static void write_class_folders(void)
{
    static const char *const classes[] = {"ant", "bee", "cow"};
    for (int index = 0; index < 6; index++) {
        unsigned char levels[8 * 8 * 3];
        for (size_t i = 0; i < sizeof levels; i++) {
            levels[i] = (unsigned char)((int)i % 3 == index % 3 ? 255 - (int)i / 3 : 10 * index);
        }
        char name[64];
        snprintf(name, sizeof name, "animals/%s/%d.png", classes[index % 3], index);
        write_image(name, (image_sample){.height = 8, .width = 8, .channels = 3, .levels = levels});
    }
}

static void eval_matches_class_folders_to_the_model_by_name(void **state)
{
    (void)state;
    const char *job =
        "train --model mlp --set layers=1 --set width=8 --set image=8 --set channels=3 --device ref "
        "--data animals --steps 30 --lr 1e-2";
    write_class_folders();
    program augmented = program_run_well("%s", job);
    program plain = program_run_well("%s --no-augment --out zoo", job);
    assert_string_not_equal(summary_text(&augmented, "state_hash"), summary_text(&plain, "state_hash"));
    assert_shell("mkdir some && cp -r animals/bee animals/cow some");
    program test = program_run_well("eval --model zoo --device ref --data some");
    assert_true(summary_number(&test, "accuracy") == 1 && summary_number(&test, "targets") == 4);
    assert_null(strstr(test.messages, "warning"));
    assert_shell("mv some/cow some/yak");
    assert_exits(2, "zoo has 3 classes", "eval --model zoo --device ref --data some");
    assert_shell("cp -r animals/ant some");
    assert_exits(2, "where the data has 'yak'", "eval --model zoo --device ref --data some");
    program_release(&augmented);
    program_release(&plain);
    program_release(&test);
}

static void a_tokenizer_goes_with_the_model_and_is_never_missed_silently(void **state)
{
    (void)state;
    /* Beside GPT-2's configuration it would be of another class, which obeys that setting. */
    write_tokenizer("words", (tokenizer_sample){.config = "{`add_prefix_space`: true}"});
    scratch_text("text.jsonl", "{\"text\":\"ab ab c\"}\n{\"text\":\"ab c ab ab\"}\n");
    program run = program_run_well("train " TINY_GPT
                                   " --set vocab=300 --device ref --data text.jsonl --tokenizer words "
                                   "--validation text.jsonl --out worded");
    program test = program_run_well("eval --model worded --device ref --data text.jsonl");
    assert_true(summary_number(&test, "loss") == summary_number(&run, "test_loss"));
    assert_shell("cmp words/tokenizer.json worded/tokenizer.json && rm worded/tokenizer.json");
    assert_exits(2, "tokenizer.json", "eval --model worded --device ref --data text.jsonl");
    program_release(&run);
    program_release(&test);
}

static void an_export_replaces_the_named_chat_templates_of_the_one_before(void **state)
{
    (void)state;
    const char *job = TUNE "--steps 1 --tokenizer tooled --out templated --overwrite";
    write_tokenizer("tooled", (tokenizer_sample){0});
    assert_shell(
        "mkdir tooled/additional_chat_templates && echo a >tooled/additional_chat_templates/old.jinja");
    assert_exits(0, "1/1", "%s", job);
    assert_shell("cd tooled/additional_chat_templates && mv old.jinja new.jinja");
    assert_exits(0, "1/1", "%s", job);
    assert_shell("test $(ls templated/additional_chat_templates) = new.jinja");
    assert_exits(0, "1/1", TUNE "--steps 1 --out templated --overwrite");
    assert_shell("test ! -e templated/additional_chat_templates");
}

static void assert_same_losses(const program *a, const program *b)
{
    assert_int_equal(event_count(a, "step"), event_count(b, "step"));
    for (size_t i = 0; i < event_count(a, "step"); i++) {
        double difference =
            number_in(event_at(a, "step", i), "loss") - number_in(event_at(b, "step", i), "loss");
        require(fabs(difference) < 1e-5, "step %zu differs by %g", i + 1, difference);
    }
}

static void accumulation_equals_one_large_batch_with_uneven_targets(void **state)
{
    (void)state;
    /* The second pair is more than all the data. */
    static const char *const pairs[][2] = {{"--batch 6", "--batch 2 --accumulate 3"},
                                           {"--batch 64", "--batch 7 --accumulate 9"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        program large = program_run_well(TUNE "--optimizer sgd --lr 0.1 --clip 1 --steps 4 %s", pairs[i][0]);
        program parts = program_run_well(TUNE "--optimizer sgd --lr 0.1 --clip 1 --steps 4 %s", pairs[i][1]);
        assert_same_losses(&large, &parts);
        assert_true(summary_number(&parts, "unconstrained_bytes") <
                    summary_number(&large, "unconstrained_bytes"));
        program_release(&large);
        program_release(&parts);
    }
}

static void freezing_trains_less_in_less_memory(void **state)
{
    (void)state;
    program all = program_run_well(TUNE "--steps 3");
    program most = program_run_well(TUNE "--steps 3 --freeze 'h.0' --freeze '*.bias'");
    assert_contains(most.messages, "trains   all except 'h.0', '*.bias'");
    assert_true(number_in(event_at(&all, "step", 0), "loss") ==
                number_in(event_at(&most, "step", 0), "loss"));
    assert_true(summary_number(&all, "loss") != summary_number(&most, "loss"));
    assert_true(summary_number(&most, "unconstrained_bytes") < summary_number(&all, "unconstrained_bytes"));
    assert_exits(2, "h.9", TUNE "--freeze h.9");
    program_release(&all);
    program_release(&most);
}

static void features_combine_with_a_resume_under_a_tight_budget(void **state)
{
    (void)state;
    const char *job = TUNE "--lora 2 --clip 0.1 --accumulate 2 --dtype bf16 --set dropout=0.1";
    program whole = program_run_well("%s --steps 6 --out merged --merge-lora", job);
    assert_contains(whole.messages, "trains   LoRA of rank 2");
    assert_exits(0, "3/3", "%s --steps 3 --out adapter", job);
    program resumed = program_run_well("%s --steps 6 --out adapter --resume --budget %.0f", job,
                                       summary_number(&whole, "largest_op_bytes"));
    assert_true(summary_number(&resumed, "in_bytes") > 0);
    assert_string_equal(summary_text(&resumed, "state_hash"), summary_text(&whole, "state_hash"));
    assert_shell("test -f adapter/adapter_model.safetensors && test ! -e merged/adapter_config.json");
    double loss = evaluated_loss("merged", "");
    assert_true(fabs(evaluated_loss("adapter", "") - loss) < 1e-4 &&
                loss < evaluated_loss("base", "") - 1e-3);

    assert_exits(0, "6 of 6", "%s --steps 6 --out adapter --resume --merge-lora", job);
    assert_shell("cmp adapter/model.safetensors merged/model.safetensors && ! ls adapter | grep adapter_");
    program_release(&whole);
    program_release(&resumed);
}

static void plan_and_verify_take_folders(void **state)
{
    (void)state;
    program plan = program_run_well("plan --model base" ON_ROWS "--batch 2 --out unmade --resume");
    program parts = program_run_well("plan --model base/config.json" ON_ROWS "--batch 2 --accumulate 8");
    program verify = program_run_well("verify --model base" ON_ROWS "--batch 2 --lr 1e-2 --steps 2");
    program train = program_run_well(TUNE "--steps 2");
    assert_shell("test ! -e unmade");
    assert_true(summary_number(&parts, "predicted_step_seconds") >
                4 * summary_number(&plan, "predicted_step_seconds"));
    assert_same_bits(&verify, &train);
    program_release(&plan);
    program_release(&parts);
    program_release(&verify);
    program_release(&train);
}

static void samples_that_are_cut_are_counted(void **state)
{
    (void)state;
    scratch_text("long.jsonl", "{\"input_ids\":[1,2,3]}\n{\"input_ids\":[1,2,3,4,5,6,7,8,9]}\n");
    program run = program_run_well("train --model base --device ref --data long.jsonl --seq 4");
    assert_contains(run.messages, "1 sample was cut");
    assert_contains(run.messages, "long.jsonl:2");
    program_release(&run);
}

static void other_work_is_never_overwritten_unasked(void **state)
{
    (void)state;
    assert_shell(
        "mkdir theirs && echo mine >theirs/notes.txt && echo old >theirs/model-1-of-2.safetensors && "
        "cp rows.jsonl theirs/metrics.jsonl && ln -s base link && cp -r theirs theirs.0 && cp -r base "
        "base.0");
    assert_exits(2, "holds other work", TUNE "--out theirs");
    assert_exits(2, "holds other work", TUNE "--out theirs --resume");
    assert_exits(2, "which --data reads", TUNE "--out theirs --overwrite --data theirs/metrics.jsonl");
    assert_exits(3, "too small", TUNE "--out theirs --overwrite --budget 100");
    assert_exits(2, "which --model reads", TUNE "--out link/ --overwrite");
    assert_exits(2, "which --model reads", TUNE "--model base/config.json --out base --overwrite");
    assert_exits(2, "holds an earlier run", "train " TINY_GPT ON_ROWS "--out base");
    assert_exits(2, "absent.jsonl", "train " TINY_GPT " --data absent.jsonl --out base --overwrite");
    assert_shell("diff -r theirs theirs.0 && diff -r base base.0");

    assert_exits(0, "2/2", TUNE "--steps 2 --out theirs --overwrite");
    assert_exits(0, "1/1", TUNE "--steps 1 --out theirs --overwrite --seed 1");
    assert_shell("cd theirs && grep -q mine notes.txt && test ! -e model-1-of-2.safetensors && "
                 "test $(ls checkpoints/*.ckpt | wc -l) = 1 && test $(wc -l <metrics.jsonl) = 1");
}

static void a_run_that_cannot_begin_leaves_no_folder(void **state)
{
    (void)state;
    assert_exits(3, "too small", TUNE "--out deep/down --budget 100");
    assert_shell("test ! -e deep");
    assert_exits(2, "--out: cannot write in rows.jsonl", TUNE "--data absent --out rows.jsonl");
    if (geteuid() != 0) {
        assert_shell("mkdir -m 555 closed");
        assert_exits(2, "Permission denied", TUNE "--data absent --out closed");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tuned_folder_has_the_loss_that_validation_measured),
        cmocka_unit_test(an_image_model_keeps_its_normalisation),
        cmocka_unit_test(eval_matches_class_folders_to_the_model_by_name),
        cmocka_unit_test(a_tokenizer_goes_with_the_model_and_is_never_missed_silently),
        cmocka_unit_test(an_export_replaces_the_named_chat_templates_of_the_one_before),
        cmocka_unit_test(accumulation_equals_one_large_batch_with_uneven_targets),
        cmocka_unit_test(freezing_trains_less_in_less_memory),
        cmocka_unit_test(features_combine_with_a_resume_under_a_tight_budget),
        cmocka_unit_test(plan_and_verify_take_folders),
        cmocka_unit_test(samples_that_are_cut_are_counted),
        cmocka_unit_test(other_work_is_never_overwritten_unasked),
        cmocka_unit_test(a_run_that_cannot_begin_leaves_no_folder),
    };
    return cmocka_run_group_tests(tests, write_base_model, NULL);
}
