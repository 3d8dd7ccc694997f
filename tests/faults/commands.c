/* Fails each call of whole commands, or kills them there. A command must succeed with the results of a run
 * without faults, or exit with 1 and name the cause. It must leave no draft and lose no checkpoint, and a run
 * that is resumed must end as if nothing had happened. */
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "tests/data/files.h"
#include "tests/faults/faulty_program.h"

#if HAS_CPU_DEVICE
#define DEVICE " --device cpu --threads 1 --swap-dir swap"
#else
#define DEVICE " --device ref"
#endif
#define PLANNING " --host-budget 1GiB --effort low --policy swap"
#define TEXT_MODEL "--model gpt2 --set layers=1 --set width=8 --set heads=1 --set vocab=48 --set context=8"
#define IMAGE_MODEL "--model mlp --set layers=1 --set width=8 --set image=4 --set channels=3"
#define IMAGE_JOB IMAGE_MODEL DEVICE PLANNING " --batch 2 --budget 60%"

typedef struct {
    const char *arguments; /* all that it writes goes into the folder "out" */
    const char *start;     /* a folder that "out" begins as a copy of, or NULL */
    bool resumes;          /* the same arguments go on with a run that failed */
    bool tells_of_plans;   /* in its files, which may then differ where the planner did without something */

    char state_hash[TRAINRT_HASH_TEXT_BYTES];
    folder_survey right;
} command;

static const char *last_line(const char *text)
{
    const char *line = strstr(text, "trainrt: ");
    return line ? line : text;
}

static const char *state_hash_of(const program *run)
{
    const char *hash = json_string_value(json_object_get(event_at(run, "summary", 0), "state_hash"));
    return hash ? hash : "";
}

static void judge_success(const command *self, const program *run, bool may_plan_otherwise, complaint *wrong)
{
    folder_survey found = survey_folder("out");
    if (!event_at(run, "summary", 0) || !text_equal(state_hash_of(run), self->state_hash)) {
        COMPLAIN(wrong, "it ends in another state. ");
    }
    bool has_same_contents = found.contents == self->right.contents || may_plan_otherwise;
    if (found.names != self->right.names || !has_same_contents ||
        found.newest_step != self->right.newest_step) {
        COMPLAIN(wrong, "it leaves other files. ");
    }
}

static void judge_resume(const command *self, complaint *wrong)
{
    program run = program_run("%s", self->arguments);
    if (run.status != 0 || strstr(run.messages, "warning")) {
        COMPLAIN(wrong, "the resume exits with %d: %s", run.status, last_line(run.messages));
    } else {
        judge_success(self, &run, false, wrong);
    }
    if (survey_folder("out").stray[0]) {
        COMPLAIN(wrong, "the resume leaves %s. ", survey_folder("out").stray);
    }
    program_release(&run);
}

static void judge_remains(const fault_board *board, const folder_survey *before, complaint *wrong)
{
    fault wanted = board->wanted;
    folder_survey found = survey_folder("out");
    bool can_clean_up = wanted.effect != FAULT_KILL && wanted.place.kind != CALL_REMOVE &&
                        !(call_describe(wanted.place.kind).family == READS_FILES &&
                          (wanted.place.kind == CALL_LIST || wanted.effect == FAULT_LASTING));
    if ((can_clean_up && found.stray[0]) || survey_folder("swap").stray[0]) {
        COMPLAIN(wrong, "it leaves %s. ", found.stray);
    }
    if (found.newest_step < before->newest_step) {
        COMPLAIN(wrong, "it loses a checkpoint. ");
    }
    if (wanted.effect != FAULT_KILL && board->live_blocks != 0) {
        COMPLAIN(wrong, "it leaks. ");
    }
}

static void try_command(void *context, fault_board *board, complaint *wrong)
{
    command *self = context;
    assert_shell("rm -rf out && cp -r %s out", self->start ? self->start : "swap");
    folder_survey before = survey_folder("out");
    program run = program_run_faulty(self->arguments);
    fault wanted = board->wanted;
    if (wanted.effect == FAULT_NONE) {
        assert_status(&run, 0);
        text_append(self->state_hash, sizeof self->state_hash, "%s", state_hash_of(&run));
        self->right = survey_folder("out");
    }
    if (run.status == 0) {
        bool did_without = call_describe(wanted.place.kind).family == USES_MEMORY ||
                           strstr(run.messages, "stays an estimate");
        judge_success(self, &run, self->tells_of_plans && did_without, wrong);
    } else if (wanted.effect == FAULT_KILL
                   ? run.status != -SIGKILL
                   : run.status != 1 || !names_the_cause(last_line(run.messages), wanted)) {
        COMPLAIN(wrong, "it exits with %d: %.300s", run.status, last_line(run.messages));
    }
    judge_remains(board, &before, wrong);
    if (run.status != 0 && self->resumes && survey_folder("out").is_a_run) {
        judge_resume(self, wrong);
    }
    program_release(&run);
}

static void sweep_command(command job, int memory_samples, int file_samples)
{
    sweep((sweep_options){try_command, &job, memory_samples, file_samples, .can_be_killed = job.resumes});
}

static int write_inputs(void **state)
{
    (void)state;
    assert_shell("mkdir swap");
    write_tokenizer("words", (tokenizer_sample){.config = "{`eos_token`: `</s>`}"});
    scratch_json("text.jsonl",
                 "{`text`: `ab c abc ab`}\n{`text`: `c ab ab c a b`}\n{`text`: `b a c ab c c`}\n"
                 "{`text`: `abc abc b a a c`}\n{`text`: `c c b ab a`}\n");
    for (int index = 0; index < 4; index++) {
        unsigned char levels[4 * 4 * 3];
        memset(levels, 50 * index, sizeof levels);
        char name[64];
        snprintf(name, sizeof name, "photos/%c/%d.png", 'a' + index % 2, index);
        write_image(name, (image_sample){4, 4, 3, .is_jpeg = index > 1, .levels = levels});
    }
    return 0;
}

static void training_on_images_survives(void **state)
{
    (void)state;
    sweep_command((command){"train " IMAGE_JOB " --data photos --validation photos --eval-every 2 --steps 3 "
                            "--save-every 1 --out out --resume --json",
                            .resumes = true},
                  8, 30);
}

#define TUNING                                                                                               \
    "train --model base --data text.jsonl --batch 1 --accumulate 2 --lora 2 --lr 1e-2 --budget 70% --json"

static void train_base(void)
{
    assert_exits(0, "1/1",
                 "train " TEXT_MODEL
                 " --device ref --data text.jsonl --tokenizer words --steps 1 --out base --overwrite");
}

static void resuming_and_exporting_again_survives(void **state)
{
    (void)state;
    train_base();
    assert_exits(0, "2/2", "%s --steps 2 --save-every 1 --out begun", TUNING DEVICE PLANNING);
    sweep_command((command){TUNING DEVICE PLANNING " --steps 3 --out out --resume --merge-lora", "begun",
                            .resumes = true},
                  12, 20);
}

#define SPILLING                                                                                             \
    TUNING " --lora 8 --budget 50% --device ref --effort low --policy swap --host-budget 6KiB "              \
           "--disk-budget 1MiB --swap-dir swap "

/* The base is read in place. */
static void three_tiers_survive(void **state)
{
    (void)state;
    train_base();
    assert_exits(0, "1/1", "%s --steps 1 --out none --save-plan spilling.json", SPILLING);
    assert_shell("grep -q '\"write\"' spilling.json");
    const char *arguments = SPILLING "--steps 3 --save-every 1 --out out --resume";
    assert_shell("rm -rf out");
    const fault_board *board = board_prepare((fault){.effect = FAULT_HALTING});
    program halting = program_run_faulty(arguments);
    assert_true(halting.status == 0 && board->strikes > 0);
    command job = {arguments, .resumes = true};
    sweep((sweep_options){try_command, &job, 4, 24, .can_be_killed = true});
    assert_string_equal(state_hash_of(&halting), job.state_hash);
    program_release(&halting);
}

#define REPLACING                                                                                            \
    "train " TEXT_MODEL " --device ref --data text.jsonl --tokenizer words --batch 1 --out out --json"

/* Each run has metrics of its own length, by which a mixture of the two would show. */
static void try_overwrite(void *context, fault_board *board, complaint *wrong)
{
    folder_survey *outcomes = context;
    assert_shell("rm -rf out && cp -r earlier out");
    program run = program_run_faulty(REPLACING " --steps 1 --seed 1 --overwrite");
    if (board->wanted.effect == FAULT_NONE) {
        outcomes[1] = survey_folder("out");
    }
    program_release(&run);
    run = program_run(REPLACING " --steps 1 --seed 1 --resume");
    bool is_replaced = run.status == 0;
    if (!is_replaced) {
        program_release(&run);
        run = program_run(REPLACING " --steps 3 --resume");
    }
    folder_survey found = survey_folder("out");
    if (run.status != 0 || event_count(&run, "step") > 0) {
        COMPLAIN(wrong, "it leaves neither run's checkpoint: %.300s", last_line(run.messages));
    } else if (found.contents != outcomes[is_replaced].contents || found.stray[0] ||
               found.newest_step != outcomes[is_replaced].newest_step) {
        COMPLAIN(wrong, "it leaves a mixture of the runs. ");
    }
    program_release(&run);
}

static void overwriting_leaves_one_run_or_the_other(void **state)
{
    (void)state;
    assert_shell("rm -rf out");
    assert_exits(0, "3/3", REPLACING " --steps 3");
    folder_survey outcomes[2] = {survey_folder("out")};
    assert_shell("mv out earlier");
    sweep((sweep_options){try_overwrite, outcomes, .file_samples = 20, .can_be_killed = true});
}

static void profiling_survives(void **state)
{
    (void)state;
    sweep_command((command){"profile " IMAGE_JOB " --steps 3 --save-trace out/trace.json.gz --json",
                            .tells_of_plans = true},
                  6, 6);
}

static void planning_survives(void **state)
{
    (void)state;
    assert_exits(0, "", "plan %s --save-trace trace.json", IMAGE_JOB);
    sweep_command((command){.arguments = "plan --trace trace.json --budget 60%" PLANNING
                                         " --save-plan out/plan.json --save-trace out/trace.json "
                                         "--report out/report.html --save-timeline out/timeline.json "
                                         "--save-tensors out/tensors.csv --json"},
                  12, 8);
}

static void sweeping_survives(void **state)
{
    (void)state;
    sweep_command((command){.arguments =
                                "sweep " IMAGE_MODEL " --machine h100 --budget 60%,80% --effort low "
                                "--policy swap --csv out/points.csv --report out/report.html --json"},
                  8, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_on_images_survives),
        cmocka_unit_test(resuming_and_exporting_again_survives),
        cmocka_unit_test(three_tiers_survive),
        cmocka_unit_test(overwriting_leaves_one_run_or_the_other),
        cmocka_unit_test(profiling_survives),
        cmocka_unit_test(planning_survives),
        cmocka_unit_test(sweeping_survives),
    };
    sweep_choose_jobs();
    return cmocka_run_group_tests(tests, write_inputs, NULL);
}
