/* Tests of what `train` does when flags are left out: its rate, its validations and where it saves. */
#include <signal.h>
#include <string.h>

#include "tests/cli/program.h"
#include "tests/data/shown.h"

#define ON_ROWS " --device ref --data rows.jsonl --batch 2 "
#define TUNE "train --model base" ON_ROWS

static int write_base_model(void **state)
{
    (void)state;
    write_uneven_rows("rows.jsonl", 1);
    assert_exits(0, "1/1", "train " TINY_GPT " --set layers=1" ON_ROWS "--steps 1 --out base");
    assert_exits(0, "1/1", TUNE "--steps 1 --lora 2 --out adapter");
    return 0;
}

static void the_rate_suits_the_weights(void **state)
{
    (void)state;
    static const struct {
        const char *flags;
        double rate;
    } cases[] = {{"--model base", 2e-5},
                 {"--model base --optimizer sgd", 2e-5},
                 {"--model base --lora 2", 2e-4},
                 {"--model adapter", 2e-4},
                 {"--model base/config.json", 1e-3},
                 {"--model base/config.json --lora 2", 1e-3},
                 {TINY_GPT, 1e-3},
                 {"--model base --lr 0.25", 0.25}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        program run = program_run_well("train %s" ON_ROWS "--steps 1 --out none", cases[i].flags);
        double rate = number_in(event_at(&run, "step", 0), "lr");
        require(rate == cases[i].rate, "%s trains at %g", cases[i].flags, rate);
        program_release(&run);
    }
    assert_shell("test ! -e none && test ! -e trainrt-runs");
}

static void a_resume_without_a_rate_keeps_the_run_s_own(void **state)
{
    (void)state;
    assert_exits(0, "1/1", TUNE "--steps 1 --lr 0.003 --out rated");
    program run = program_run_well(TUNE "--steps 2 --out rated --resume");
    assert_true(number_in(event_at(&run, "step", 0), "lr") == 0.003);
    program_release(&run);
}

static void validation_comes_before_the_first_step_too(void **state)
{
    (void)state;
    const char *job = TUNE "--validation rows.jsonl --lr 1e-2 --out validated";
    program base = program_run_well("eval --model base" ON_ROWS);
    program run = program_run_well("%s --steps 3", job);
    double before = summary_number(&base, "loss");
    assert_string_equal(text_in(json_array_get(run.events, 0), "event"), "validation");
    assert_true(number_in(event_at(&run, "validation", 0), "step") == 0);
    assert_true(summary_number(&run, "initial_test_loss") == before);
    assert_true(summary_number(&run, "initial_accuracy") == summary_number(&base, "accuracy"));
    assert_true(summary_number(&run, "initial_perplexity") == summary_number(&base, "perplexity"));
    assert_true(summary_number(&run, "test_loss") < before);

    program longer = program_run_well("%s --steps 4 --resume", job);
    assert_int_equal(event_count(&longer, "validation"), 1);
    assert_true(summary_number(&longer, "initial_test_loss") == before);
    assert_shell("cd validated && head -1 metrics.jsonl | grep -q 'validation.,.step.:0,' && "
                 "test $(grep -c '.step.:0,' metrics.jsonl) = 1");

    program text = program_run("%s --steps 4 --resume", job);
    char words[64];
    snprintf(words, sizeof words, "before the first step: loss %.4f", before);
    assert_contains(text.output, words);
    snprintf(words, sizeof words, "validation loss %.4f", summary_number(&longer, "test_loss"));
    assert_contains(text.output, words);
    program_release(&base);
    program_release(&run);
    program_release(&longer);
    program_release(&text);
}

static void real_data_is_saved_to_a_new_folder_each_time(void **state)
{
    (void)state;
    assert_exits(3, "too small", TUNE "--budget 100");
    assert_exits(0, "1/1", "train --model base --device ref --data synthetic --steps 1");
    assert_shell("test ! -e trainrt-runs");

    program first = program_run(TUNE "--steps 2 --lora 2 --merge-lora --save-every 1 --save-dtype bf16");
    assert_contains(first.messages, "out      trainrt-runs/base-1\n");
    assert_contains(first.output, "saved    trainrt-runs/base-1\n");
    program second = program_run_well(TUNE "--steps 1 --model ./base/");
    assert_string_equal(summary_text(&second, "out"), "trainrt-runs/base-2");
    assert_shell("cd trainrt-runs && grep -q BF16 base-1/model.safetensors && test -f base-2/config.json");

    /* The latest run with a checkpoint goes on, and only if it is this one. */
    assert_shell("mkdir trainrt-runs/base-10");
    assert_exits(0, "after step 1 of 2, from trainrt-runs/base-2/", TUNE "--steps 2 --resume");
    assert_exits(2, "--seed was 0", TUNE "--steps 3 --resume --seed 1");
    assert_exits(0, "out      trainrt-runs/adapter-1\n", TUNE "--model adapter --steps 1 --resume");
    assert_shell("rm -r trainrt-runs");
    program_release(&first);
    program_release(&second);
}

static void the_new_folder_is_never_inside_the_data(void **state)
{
    (void)state;
    assert_shell("mkdir corpus && cp rows.jsonl corpus/train.jsonl && cd corpus && '" PROGRAM_PATH
                 "' train --model ../base --device ref --data . --steps 1 >/dev/null 2>&1");
    assert_shell("test $(ls corpus) = train.jsonl && test -f trainrt-runs/base-1/config.json && "
                 "rm -r trainrt-runs");
}

static void trained_weights_need_data(void **state)
{
    (void)state;
    assert_exits(2, "write --data synthetic", "train --model base --device ref --out ruined");
    assert_exits(2, "write --data synthetic", "train --model adapter --device ref --out ruined --resume");
    assert_exits(2, "write --data synthetic", "eval --model base --device ref");
    assert_shell("test ! -e ruined");
    assert_exits(0, "", "eval --model base --device ref --data synthetic --steps 1");
    assert_exits(0, "", "plan --model base --device ref");
    assert_exits(0, "", "profile --model base --device ref --batch 1 --steps 2");
}

/* It cannot end by itself, so `--steps` is added to the command that it names, and the last one counts. */
static void interrupt_and_follow_the_hint(const char *flags)
{
    program run = program_start(TUNE "--steps 2000000000 --json %s", flags);
    assert_int_equal(ungetc(fgetc(run.stream), run.stream), '{');
    assert_int_equal(kill(run.process, SIGINT), 0);
    program_wait(&run);
    assert_status(&run, 130);
    assert_null(strchr(run.messages, '\033'));
    assert_contains(summary_text(&run, "checkpoint"), "/checkpoints/step-");
    const char *hint = strstr(run.messages, "\nto go on: ");
    require(hint, "%s", run.messages);
    hint += strlen("\nto go on: ");
    char script[2048];
    double steps = summary_number(&run, "steps");
    snprintf(script, sizeof script, "%.*s --steps %.0f", (int)strcspn(hint, "\n"), hint, steps + 1);
    scratch_text("hint.sh", script);
    assert_shell("bash hint.sh >/dev/null 2>hint.log && grep -q 'resume   after step %.0f ' hint.log", steps);
    program_release(&run);
}

static void an_interrupted_run_names_a_command_that_goes_on(void **state)
{
    (void)state;
    interrupt_and_follow_the_hint("--freeze '*.bias'");
    assert_shell("test -f trainrt-runs/base-1/config.json && rm -r trainrt-runs");
    interrupt_and_follow_the_hint("--overwrite --out=\"it's $(printf '\\033[2J\\nodd')\"");
    assert_shell("test -f it*odd/config.json && ! grep -q \"$(printf '\\033')\" hint.log");
}

/* These two zones never have the same date, and other text would give the data another fingerprint. */
static void the_date_in_a_chat_template_outlasts_a_resume(void **state)
{
    (void)state;
    const char *job = "'" PROGRAM_PATH "' train " TINY_GPT " --set layers=1 --set vocab=260 --set context=64 "
                      "--device ref --tokenizer speller --data chat.jsonl --json 2>/dev/null";
    spelled("{{ strftime_now('%F') }}" SHORT_CHATML, "chat.jsonl",
            "{`messages`: [{`role`: `user`, `content`: `a`}, {`role`: `assistant`, `content`: `b`}]}");
    assert_shell("TZ=EAST-13 %s --steps 1 --out dated >east", job);
    assert_shell("TZ=WEST+12 %s --steps 1 --out none >west", job);
    assert_shell("test \"$(grep -o 'state_hash[^,]*' east)\" != \"$(grep -o 'state_hash[^,]*' west)\"");
    assert_shell("TZ=WEST+12 %s --steps 2 --out dated --resume >west", job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_suits_the_weights),
        cmocka_unit_test(a_resume_without_a_rate_keeps_the_run_s_own),
        cmocka_unit_test(validation_comes_before_the_first_step_too),
        cmocka_unit_test(real_data_is_saved_to_a_new_folder_each_time),
        cmocka_unit_test(the_new_folder_is_never_inside_the_data),
        cmocka_unit_test(trained_weights_need_data),
        cmocka_unit_test(an_interrupted_run_names_a_command_that_goes_on),
        cmocka_unit_test(the_date_in_a_chat_template_outlasts_a_resume),
    };
    return cmocka_run_group_tests(tests, write_base_model, NULL);
}
