/* Tests that work is not lost and no wrong result is kept: after a hangup, a divergence, a failed
 * --overwrite, or a change to the files of a run. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/cli/program.h"

#define ON_ROWS " --device ref --data rows.jsonl --batch 2 "
#define TUNE "train --model base" ON_ROWS
#define ENDLESS TUNE "--steps 2000000000 --json "
#define SHORTEST_EVENT_BYTES 64
/* One update leaves the weights finite, and their loss not. */
#define DIVERGING " --optimizer sgd --lr 1e30 "

static int write_base_model(void **state)
{
    (void)state;
    write_uneven_rows("rows.jsonl", 1);
    assert_exits(0, "1/1", "train " TINY_GPT " --set layers=1" ON_ROWS "--steps 1 --out base");
    return 0;
}

static void await_lines(FILE *stream, int count)
{
    for (char line[2048]; count > 0; count--) {
        require(fgets(line, sizeof line, stream), "the run ended");
    }
}

static void a_terminal_that_closes_saves_the_run(void **state)
{
    (void)state;
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0 || grantpt(terminal) != 0 || unlockpt(terminal) != 0) {
        skip();
    }
    const char *name = ptsname(terminal);
    program run = program_start(TUNE "--steps 2000000000 --out hung-up >%s 2>&1", name);
    /* This descriptor keeps the terminal readable until the run has opened it. */
    int far_end = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    FILE *screen = fdopen(terminal, "r");
    char *text = NULL;
    size_t capacity = 0;
    while (getdelim(&text, &capacity, '/', screen) > 0 && !strstr(text, "step  ")) {
    }
    free(text);
    close(far_end);
    fclose(screen);
    assert_int_equal(kill(run.process, SIGHUP), 0);
    program_wait(&run);
    assert_status(&run, 130);
    assert_shell("test -f hung-up/checkpoints/step-$(printf %%010d $(wc -l <hung-up/metrics.jsonl)).ckpt");
    program_release(&run);
}

static void under_nohup_a_hangup_changes_nothing(void **state)
{
    (void)state;
    void (*usual)(int) = signal(SIGHUP, SIG_IGN);
    program run = program_start(ENDLESS "--out none");
    signal(SIGHUP, usual);
    await_lines(run.stream, 1);
    assert_int_equal(kill(run.process, SIGHUP), 0);
    int waiting_bytes = 0;
    assert_int_equal(ioctl(fileno(run.stream), FIONREAD, &waiting_bytes), 0);
    /* Beyond all that it had printed by then, in the pipe and in the stream's buffer. */
    await_lines(run.stream, (waiting_bytes + BUFSIZ) / SHORTEST_EVENT_BYTES + 2);
    assert_int_equal(kill(run.process, SIGTERM), 0);
    program_wait(&run);
    assert_status(&run, 130);
    program_release(&run);
}

static void a_last_update_that_diverges_is_neither_saved_nor_exported(void **state)
{
    (void)state;
    static const char *const flags[] = {"", "--save-every 1", "--accumulate 2", "--validation 20%",
                                        "--weight-decay 1e30"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        assert_exits(1, "not finite after step 1", TUNE DIVERGING "--steps 1 --out diverged %s", flags[i]);
        assert_shell("test $(ls diverged | wc -l) = 2 && test $(ls diverged/checkpoints) = trainrt.lock");
    }
    assert_exits(1, "not finite after step 1", TUNE DIVERGING "--steps 1 --out none");
}

static void a_failed_overwrite_leaves_the_earlier_run_whole(void **state)
{
    (void)state;
    program whole = program_run_well(TUNE "--steps 6 --out whole");
    assert_exits(0, "5/5", TUNE "--steps 5 --out kept");
    assert_shell("cp -r kept kept.0");
    assert_exits(1, "not finite at step 2", TUNE DIVERGING "--steps 9 --out kept --overwrite");
    assert_exits(1, "not finite after step 1",
                 TUNE DIVERGING "--steps 9 --save-every 1 --out kept --overwrite");
    assert_shell("diff -r kept kept.0");
    assert_exits(2, "--optimizer was adamw", TUNE DIVERGING "--steps 9 --out kept --resume");

    program killed = program_start(ENDLESS "--seed 1 --out kept --overwrite");
    await_lines(killed.stream, 2);
    assert_int_equal(kill(killed.process, SIGKILL), 0);
    program_wait(&killed);
    program resumed = program_run_well(TUNE "--steps 6 --out kept --resume");
    assert_string_equal(summary_text(&resumed, "state_hash"), summary_text(&whole, "state_hash"));
    assert_shell("for run in whole kept; do sed 's/.seconds.:[^,]*//' $run/metrics.jsonl >$run.lines; done; "
                 "cmp whole.lines kept.lines && test ! -e kept/checkpoints/replacement");

    /* With its first checkpoint the new run takes over, although the earlier one had come further. */
    assert_exits(1, "to go on", ENDLESS "--seed 1 --out kept --overwrite >/dev/full");
    assert_shell("cd kept && test $(echo checkpoints/*.ckpt) = checkpoints/step-0000000001.ckpt && "
                 "test $(wc -l <metrics.jsonl) = 1");
    assert_exits(0, "after step 1 of 2", TUNE "--steps 2 --seed 1 --out kept --resume");
    program_release(&whole);
    program_release(&killed);
    program_release(&resumed);
}

static void a_resume_is_refused_after_any_weight_has_changed(void **state)
{
    (void)state;
    const char *edit = "printf x | dd of=large/model.safetensors conv=notrunc bs=1 seek=30001 status=none";
    assert_exits(0, "1/1",
                 "train " TINY_GPT " --set layers=1 --set vocab=8192" ON_ROWS "--steps 1 --out large");
    assert_exits(0, "1/1", "train --model large" ON_ROWS "--steps 1 --lora 2 --out adapter");
    assert_exits(0, "1/1", "train --model adapter" ON_ROWS "--steps 1 --out further");
    assert_shell("cp -r large moved && %s && ! cmp -s large/model.safetensors moved/model.safetensors", edit);
    assert_exits(2, "the frozen weight wte.weight had other values",
                 "train --model large" ON_ROWS "--steps 2 --lora 2 --out adapter --resume");
    assert_exits(2, "the frozen weight wte.weight had other values",
                 "train --model adapter" ON_ROWS "--steps 2 --out further --resume");
    assert_exits(0, "2/2", "train --model moved" ON_ROWS "--steps 2 --lora 2 --out adapter --resume");
}

static double loss_on_other_rows(const char *model)
{
    program run =
        program_run_well("eval --model %s --device ref --data other.jsonl --batch 2 --seq 15", model);
    double loss = summary_number(&run, "loss");
    program_release(&run);
    return loss;
}

static void a_finished_run_validates_again_on_other_data(void **state)
{
    (void)state;
    const char *job = TUNE "--steps 2 --lr 1e-2 --out finished --resume";
    /* Its row is longer than any that the run has seen, which must not change the run's --seq. */
    scratch_text("other.jsonl", "{\"input_ids\":[9,8,7,6,5,4,3,2,1,9,8,7,6,5,4,3,2,1]}\n");
    program first = program_run_well("%s --validation rows.jsonl", job);
    program other = program_run_well("%s --validation other.jsonl", job);
    assert_int_equal(event_count(&other, "step"), 0);
    assert_string_equal(summary_text(&other, "state_hash"), summary_text(&first, "state_hash"));
    assert_true(summary_number(&other, "test_loss") == loss_on_other_rows("finished"));
    assert_true(summary_number(&other, "initial_test_loss") == loss_on_other_rows("base"));

    program again = program_run_well("%s --validation other.jsonl", job);
    assert_int_equal(event_count(&again, "validation"), 0);
    assert_true(summary_number(&again, "test_loss") == summary_number(&other, "test_loss"));
    assert_shell("test $(grep -c validation finished/metrics.jsonl) = 4");
    program without = program_run_well("%s", job);
    assert_null(strstr(without.output, "test_loss"));
    program_release(&first);
    program_release(&other);
    program_release(&again);
    program_release(&without);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_terminal_that_closes_saves_the_run),
        cmocka_unit_test(under_nohup_a_hangup_changes_nothing),
        cmocka_unit_test(a_last_update_that_diverges_is_neither_saved_nor_exported),
        cmocka_unit_test(a_failed_overwrite_leaves_the_earlier_run_whole),
        cmocka_unit_test(a_resume_is_refused_after_any_weight_has_changed),
        cmocka_unit_test(a_finished_run_validates_again_on_other_data),
    };
    signal(SIGHUP, SIG_DFL); /* for the runs to inherit, should the tests run under nohup */
    return cmocka_run_group_tests(tests, write_base_model, NULL);
}
