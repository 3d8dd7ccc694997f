/* Tests of --resume: after kills, signals, damage and failures, and with flags that differ. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/random.h"
#include "base/size.h"
#include "base/text.h"
#include "tests/cli/program.h"

#define JOB_WITHOUT_DATA "train " TINY_GPT " --set layers=1 --set dropout=0.1 --device ref --batch 2 "
#define JOB JOB_WITHOUT_DATA "--data rows.jsonl "
#define KILLED_JOB                                                                                           \
    JOB "--accumulate 2 --clip 1 --schedule cosine --warmup 3 --validation 20%% --eval-every 4 --steps 48 "
#define KILLS 12

static void assert_same_state(const program *a, const program *b)
{
    assert_string_equal(summary_text(a, "state_hash"), summary_text(b, "state_hash"));
    assert_true(summary_number(a, "loss") == summary_number(b, "loss"));
}

/* All but the times, in the metrics, the model and the names of files. */
static void assert_same_folders(const char *a, const char *b)
{
    assert_shell("for run in %s %s; do sed 's/\"seconds\":[^,]*//' $run/metrics.jsonl >$run.lines; "
                 "ls -A $run >>$run.lines; done; cmp %s.lines %s.lines",
                 a, b, a, b);
    assert_shell("cmp %s/model.safetensors %s/model.safetensors", a, b);
    assert_shell("! ls %s/checkpoints | grep -v -e '\\.ckpt$' -e '^exported.txt$' -e '^trainrt.lock$'", b);
}

static void await_events(const program *run, int64_t count)
{
    char line[2048];
    while (count > 0 && fgets(line, sizeof line, run->stream)) {
        count--;
    }
}

/* Returns as the run writes a file in that folder, or else when it ends. */
static void await_writing(const program *run, const char *folder)
{
    int watch = inotify_init1(IN_CLOEXEC);
    assert_true(inotify_add_watch(watch, scratch_path(folder).text, IN_MODIFY) >= 0);
    struct pollfd sources[] = {{.fd = watch, .events = POLLIN}, {.fd = fileno(run->stream)}};
    assert_true(poll(sources, COUNT_OF(sources), -1) > 0);
    kill(run->process, SIGSTOP); /* at once, since closing the watch takes longer than a small save */
    close(watch);
}

static void killed_runs_resume_under_other_budgets_to_the_same_state(void **state)
{
    (void)state;
    static const char *const budgets[] = {"none", "70%", "200%", "55% --policy swap"};
    program whole = program_run_well(KILLED_JOB "--out whole");
    random_stream random = random_start(1);
    int kills = 0;
    assert_shell("mkdir -p killed/checkpoints");
    for (int round = 0; round < KILLS; round++) {
        program run = program_start(KILLED_JOB "--out killed --resume --save-every %d --json --budget %s",
                                    1 + round % 2, budgets[round % (int)COUNT_OF(budgets)]);
        await_events(&run, random_below(&random, 6));
        if (round % 3 == 0) {
            await_writing(&run, "killed/checkpoints");
        } else {
            usleep((useconds_t)random_below(&random, 5000));
        }
        kill(run.process, SIGKILL);
        program_wait(&run);
        require(run.status == -SIGKILL || run.status == 0, "%s", run.messages);
        assert_null(strstr(run.messages, "warning"));
        kills += run.status == -SIGKILL;
        program_release(&run);
    }
    program last = program_run_well(KILLED_JOB "--out killed --resume");
    assert_true(kills > 0);
    assert_same_state(&whole, &last);
    assert_true(summary_number(&whole, "test_loss") == summary_number(&last, "test_loss"));
    assert_same_folders("whole", "killed");
    program_release(&whole);
    program_release(&last);
}

static void a_signal_saves_and_the_run_goes_on(void **state)
{
    (void)state;
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    double steps = 0;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        program run = program_start(JOB "--steps 2000000000 --out signalled --resume --json");
        await_events(&run, 1);
        assert_exits(2, "in use by another run", JOB "--out signalled --overwrite");
        assert_int_equal(kill(run.process, signals[i]), 0);
        program_wait(&run);
        assert_status(&run, 130);
        assert_true(summary_number(&run, "steps") > steps);
        steps = summary_number(&run, "steps");
        assert_shell("test ! -e signalled/config.json && test -f signalled/checkpoints/step-%010.0f.ckpt",
                     steps);
        program_release(&run);
    }
    program resumed = program_run_well(JOB "--steps %.0f --out signalled --resume", steps + 1);
    program whole = program_run_well(JOB "--steps %.0f --out unsignalled", steps + 1);
    assert_int_equal(event_count(&resumed, "step"), 1);
    assert_same_state(&whole, &resumed);
    assert_same_folders("unsignalled", "signalled");
    program_release(&resumed);
    program_release(&whole);
}

static void a_finished_run_is_left_alone_and_a_half_export_is_completed(void **state)
{
    (void)state;
    program first = program_run_well(JOB "--steps 5 --save-every 2 --out done --resume");
    assert_contains(first.messages, "starts from the beginning");
    assert_shell("test \"$(echo done/checkpoints/*.ckpt | tr -cd 1-9)\" = 45");
    assert_shell("cp -r done copy && ls -il --full-time done/*.* done/checkpoints >before");
    program again = program_run_well(JOB "--steps 5 --out done --resume");
    assert_int_equal(event_count(&again, "step"), 0);
    assert_same_state(&first, &again);
    assert_shell("ls -il --full-time done/*.* done/checkpoints | cmp before");

    assert_shell("cd done && mkdir checkpoints/export && mv config.json checkpoints/export && "
                 "rm checkpoints/exported.txt && echo x >checkpoints/step-0000000006.ckpt.77.partial");
    assert_exits(0, "after step 5 of 5", JOB "--steps 5 --out done --resume");
    assert_same_folders("copy", "done");
    assert_shell("rm done/model.safetensors");
    assert_exits(0, "after step 5 of 5", JOB "--steps 5 --out done --resume");
    assert_same_folders("copy", "done");

    assert_shell("rm done/checkpoints/trainrt.lock");
    assert_exits(2, "add --resume", JOB "--steps 5 --out done");
    assert_exits(0, "after step 5 of 5", JOB "--steps 5 --out done --resume");

    assert_shell("rm done/checkpoints/*.ckpt");
    assert_exits(2, "its checkpoints are gone", JOB "--steps 5 --out done --resume");
    program_release(&first);
    program_release(&again);
}

static void a_damaged_checkpoint_gives_way_to_the_one_before(void **state)
{
    (void)state;
    static const char *const damages[][2] = {
        {"printf damage | dd conv=notrunc bs=1 seek=50000 status=none of=", "is damaged"},
        {"truncate -s 50000 ", "is cut off"},
        {"echo words >", "is not a trainrt checkpoint"},
        {"rm ", "after step 3 of 6, from damaged/checkpoints/step-0000000003.ckpt"}};
    program whole = program_run_well(JOB "--steps 6 --save-every 3 --out sound");
    assert_shell("cp -r sound damaged");
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        assert_shell("%sdamaged/checkpoints/step-0000000006.ckpt", damages[i][0]);
        program run = program_run_well(JOB "--steps 6 --out damaged --resume");
        assert_contains(run.messages, damages[i][1]);
        assert_int_equal(event_count(&run, "step"), 3);
        assert_same_state(&whole, &run);
        assert_same_folders("sound", "damaged");
        program_release(&run);
    }
    assert_shell("truncate -s -1 damaged/checkpoints/*.ckpt");
    assert_exits(2, "no checkpoint in damaged/checkpoints can be used",
                 JOB "--steps 6 --out damaged --resume");
    assert_same_folders("sound", "damaged");
    program_release(&whole);
}

static void a_resume_that_would_change_the_result_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"--batch 3", "--batch was 2, and is now 3"},
                                           {"--accumulate 2", "--accumulate was 1"},
                                           {"--seq 8", "--seq was"},
                                           {"--seed 1", "--seed was 0"},
                                           {"--set dropout=0.2", "--set dropout was 0.1"},
                                           {"--model gpt2-xl", "--model was gpt2,"},
                                           {"--data other.jsonl", "--data was"},
                                           {"--validation 50%", "--data was"},
                                           {"--optimizer sgd", "--optimizer was adamw"},
                                           {"--lr 1e-4", "--lr was 0.001"},
                                           {"--weight-decay 0", "--weight-decay was"},
                                           {"--clip 1", "--clip was"},
                                           {"--warmup 1", "--warmup was"},
                                           {"--schedule cosine", "--schedule was"},
                                           {"--dtype bf16", "--dtype was f32"},
                                           {"--state-dtype bf16", "--state-dtype was f32"},
                                           {"--optimizer adamw-8bit", "--optimizer was adamw"},
                                           {"--slice-limit none", "--slice-limit was"},
                                           {"--lora 2", "--lora was 0"},
                                           {"--freeze '*.bias'", "--freeze was not given"},
                                           {"--steps 1", "cannot go back"}};
    write_uneven_rows("other.jsonl", 2);
    assert_exits(0, "2/2", JOB "--steps 2 --out fixed");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_exits(2, cases[i][1], JOB "--steps 4 --out fixed --resume %s", cases[i][0]);
    }
    assert_shell("cp rows.jsonl moved.jsonl");
    assert_exits(0, "3/3", JOB_WITHOUT_DATA "--steps 3 --out fixed --resume --data moved.jsonl --lr 0.001");
#if HAS_CPU_DEVICE
    assert_exits(0, "was on ref", JOB "--steps 4 --out fixed --resume --device cpu --threads 1");
    assert_exits(0, "may round differently", JOB "--steps 5 --out fixed --resume --device cpu --threads 2");
#endif
}

static void state_that_is_not_finite_is_never_saved(void **state)
{
    (void)state;
    const char *job = "train " TINY_MLP " --set image=8 --device ref --steps 50 --optimizer sgd --lr 1e6";
    program run = program_run("%s --save-every 1 --out diverged --json", job);
    assert_status(&run, 1);
    assert_contains(run.messages, "not finite");
    assert_contains(run.messages, "the last good checkpoint");
    size_t last_good = event_count(&run, "step") - 1;
    assert_shell(
        "ls diverged/checkpoints/*.ckpt | tail -1 | grep -q '0%zu.ckpt' && test ! -e diverged/config.json",
        last_good);
    assert_exits(0, "resume", "%s --steps %zu --out diverged --resume", job, last_good);
    program_release(&run);
}

static void a_full_disk_or_a_closed_pipe_loses_no_checkpoint(void **state)
{
    (void)state;
    assert_exits(0, "2/2", JOB "--steps 2 --out full");
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){64 * KIB, usual.rlim_max}), 0);
    program run = program_start(JOB "--steps 4 --out full --resume");
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    program_wait(&run);
    assert_status(&run, 1);
    assert_contains(run.messages, "full/checkpoints cannot take a checkpoint");
    assert_null(strstr(run.messages, "3/4"));
    assert_shell("! ls full/checkpoints | grep partial");

    assert_exits(1, "checkpoint, of step 3", JOB "--steps 4 --out full --resume --json >/dev/full");
    assert_exits(0, "after step 3", JOB "--steps 4 --out full --resume");
    assert_exits(0, "4/4", JOB "--steps 4 --out roomy");
    assert_same_folders("roomy", "full");
    program_release(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(killed_runs_resume_under_other_budgets_to_the_same_state),
        cmocka_unit_test(a_signal_saves_and_the_run_goes_on),
        cmocka_unit_test(a_finished_run_is_left_alone_and_a_half_export_is_completed),
        cmocka_unit_test(a_damaged_checkpoint_gives_way_to_the_one_before),
        cmocka_unit_test(a_resume_that_would_change_the_result_is_refused_by_name),
        cmocka_unit_test(state_that_is_not_finite_is_never_saved),
        cmocka_unit_test(a_full_disk_or_a_closed_pipe_loses_no_checkpoint),
    };
    signal(SIGHUP, SIG_DFL); /* for the runs to inherit, should the tests run under nohup */
    write_uneven_rows("rows.jsonl", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
