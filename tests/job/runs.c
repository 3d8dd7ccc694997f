/* Tests that a job does what the command does, however it is driven or ended, and prints nothing. */
#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "tests/job/jobs.h"

static hash_text hash_of_a_plain_run(void)
{
    return finish_job(job_with("train", SMALL_RUN " --out none"));
}

static void the_result_is_the_commands_summary(void **state)
{
    (void)state;
    program run = program_run_well("train %s --out by-command", SMALL_RUN);
    trainrt_job *job = job_with("train", SMALL_RUN " --out by-job --report job.html");
    assert_ok(trainrt_job_run(job, &error));
    const trainrt_fields *result = trainrt_job_result(job);
    const json_t *summary = event_at(&run, "summary", 0);
    trainrt_field field = {.size = sizeof field};
    for (int32_t index = 0; index < trainrt_fields_count(result); index++) {
        assert_ok(trainrt_fields_at(result, index, &field, &error));
        /* A run this short has joules only if a counter happens to move. */
        require(json_object_get(summary, field.name) || strstr(field.name, "joules"), "the summary lacks %s",
                field.name);
    }
    assert_string_equal(trainrt_fields_text(result, "state_hash"), summary_text(&run, "state_hash"));
    assert_true(trainrt_fields_number(result, "test_loss") == summary_number(&run, "test_loss"));
    assert_string_equal(trainrt_fields_text(result, "out"), "by-job");
    trainrt_job_destroy(job);
    program_release(&run);
    assert_shell(
        "cmp by-job/model.safetensors by-command/model.safetensors && grep -q -- '--out by-job' job.html");
}

static void the_example_ends_in_the_commands_state(void **state)
{
    (void)state;
    finish_job(job_with("train", SMALL_RUN " --out base"));
    program run = program_run_well("train --model base --data rows.jsonl --lora 16 --budget 1GiB --out none");
    assert_shell(
        "'%s' base rows.jsonl tuned | tail -n 1 | grep -qx 'state %s' && test -f tuned/adapter_config.json",
        FINETUNE_PATH, summary_text(&run, "state_hash"));
    program_release(&run);
}

static void a_loop_of_ones_own_has_the_same_bits(void **state)
{
    (void)state;
    trainrt_job *job = job_with("train", SMALL_RUN " --out looped");
    const trainrt_fields *validation;
    trainrt_step_report step = {.size = sizeof step};
    assert_ok(trainrt_job_validate(job, &validation, &error));
    double initial_loss = trainrt_fields_number(validation, "loss");
    assert_ok(trainrt_job_step(job, &step, &error));
    assert_ok(trainrt_job_step(job, &step, &error));
    assert_int_equal(step.step, 2);
    assert_ok(trainrt_job_validate(job, &validation, &error));
    double loss = trainrt_fields_number(validation, "loss");
    assert_true(trainrt_fields_number(validation, "step") == 2 && loss != initial_loss);
    assert_ok(trainrt_job_save(job, &error));
    assert_true(path_exists("looped/checkpoints/step-0000000002.ckpt"));
    assert_ok(trainrt_job_export(job, "halfway", &error));
    assert_string_equal(finish_job(job).text, hash_of_a_plain_run().text);

    job = job_with("eval", "--model halfway --data rows.jsonl --validation 20% --batch 2 --device ref");
    assert_ok(trainrt_job_run(job, &error));
    assert_true(trainrt_fields_number(trainrt_job_result(job), "loss") == loss);
    trainrt_job_destroy(job);
}

typedef struct {
    trainrt_job *job;
    const char *trigger; /* the event at which it acts */
    bool fails;          /* or else it stops the job, from another thread */
    int resumable_count;
} meddler;

static void *stop_job(void *job)
{
    trainrt_job_stop(job);
    return NULL;
}

static trainrt_status meddle(void *context, const trainrt_event *event, trainrt_error *error)
{
    meddler *self = context;
    self->resumable_count += text_equal(event->name, "resumable");
    if (!text_equal(event->name, self->trigger)) {
        return TRAINRT_OK;
    }
    if (self->fails) {
        return FAIL(error, TRAINRT_CALLBACK_ERROR, "the screen is gone");
    }
    pthread_t thread;
    require(pthread_create(&thread, NULL, stop_job, self->job) == 0, "cannot start a thread");
    pthread_join(thread, NULL);
    return TRAINRT_OK;
}

static void a_stopped_run_is_saved_and_resumes(void **state)
{
    (void)state;
    meddler self = {.trigger = "step"};
    self.job = job_with_handler("train", SMALL_RUN " --out stopped", meddle, &self);
    assert_ok(trainrt_job_run(self.job, &error));
    const trainrt_fields *result = trainrt_job_result(self.job);
    assert_true(trainrt_fields_number(result, "interrupted") == 1 &&
                trainrt_fields_number(result, "steps") == 1);
    assert_true(self.resumable_count == 1 && !trainrt_fields_text(result, "out"));
    trainrt_job_destroy(self.job);
    trainrt_job *resumed = job_with("train", SMALL_RUN " --out stopped --resume");
    const trainrt_fields *facts;
    assert_ok(trainrt_job_begin(resumed, &error));
    assert_ok(trainrt_job_describe(resumed, &facts, &error));
    assert_true(trainrt_fields_number(facts, "steps_taken") == 1);
    assert_string_equal(finish_job(resumed).text, hash_of_a_plain_run().text);
}

static void a_stop_before_the_run_begins_leaves_nothing(void **state)
{
    (void)state;
    meddler self = {.trigger = "progress"}; /* of the validation before the first step */
    self.job = job_with_handler("train", SMALL_RUN " --out unbegun", meddle, &self);
    assert_ok(trainrt_job_run(self.job, &error));
    assert_int_equal(trainrt_fields_count(trainrt_job_result(self.job)), 1);
    assert_true(trainrt_fields_number(trainrt_job_result(self.job), "interrupted") == 1);
    trainrt_job_destroy(self.job);
    assert_false(path_exists("unbegun"));
}

static void a_failing_handler_ends_the_run_and_loses_nothing(void **state)
{
    (void)state;
    static const char *const triggers[] = {"info", "plan",   "validation", "begin",
                                           "step", "result", "summary"};
    hash_text right = hash_of_a_plain_run();
    for (size_t i = 0; i < COUNT_OF(triggers); i++) {
        assert_shell("rm -rf failed");
        meddler self = {.trigger = triggers[i], .fails = true};
        trainrt_job *job = job_with_handler("train", SMALL_RUN " --out failed", meddle, &self);
        assert_fails(trainrt_job_run(job, &error), TRAINRT_CALLBACK_ERROR, "the screen is gone");
        trainrt_job_destroy(job);
        bool was_at_a_step = text_equal(triggers[i], "step");
        assert_int_equal(path_exists("failed/checkpoints/step-0000000001.ckpt"), was_at_a_step);
        assert_int_equal(self.resumable_count, was_at_a_step);
        assert_string_equal(finish_job(job_with("train", SMALL_RUN " --out failed --resume")).text,
                            right.text);
    }
}

/* Saves the run after its first step, with a record that lacks --clip, as if that option were newer. */
static void store_run_without_clip(void)
{
    static const char path[] = "older/checkpoints/step-0000000001.ckpt";
    static const char setting[] = "\"--clip\": \"0\", ";
    static char note[4096];
    trainrt_job *job = job_with("train", SMALL_RUN " --out older");
    assert_ok(trainrt_job_step(job, NULL, &error));
    assert_ok(trainrt_job_save(job, &error));
    assert_ok(trainrt_checkpoint_note(path, note, sizeof note, &error));
    char *found = strstr(note, setting);
    require(found, "the record lacks %s", setting);
    memset(found, ' ', strlen(setting));
    trainrt_save_options options = {.size = sizeof options, .note = note};
    assert_ok(trainrt_trainer_save(trainrt_job_trainer(job), path, &options, &error));
    trainrt_job_destroy(job);
}

static void a_run_from_before_an_option_had_its_default(void **state)
{
    (void)state;
    store_run_without_clip();
    trainrt_job *job = job_with("train", SMALL_RUN " --out older --resume --clip 1");
    assert_fails(trainrt_job_run(job, &error), TRAINRT_INVALID, "--clip was not given, and is now 1");
    trainrt_job_destroy(job);
    assert_string_equal(finish_job(job_with("train", SMALL_RUN " --out older --resume")).text,
                        hash_of_a_plain_run().text);
}

static void a_locale_with_decimal_commas_changes_nothing(void **state)
{
    (void)state;
    hash_text right = finish_job(job_with("train", SMALL_RUN " --lr 0.5e-2 --out pointed"));
    scratch_text("comma.def",
                 "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n");
    scratch_text("comma.map", "<code_set_name> ASCII\n<escape_char> /\nCHARMAP\n<U002C> /x2c\nEND CHARMAP\n");
    assert_shell("localedef -c --quiet -f ./comma.map -i ./comma.def ./comma; test -f comma/LC_NUMERIC");
    setenv("LOCPATH", scratch_path("").text, 1);
    assert_non_null(setlocale(LC_NUMERIC, "comma"));
    unsetenv("LOCPATH");
    /* The resume compares the numbers in the record. */
    hash_text found = finish_job(job_with("train", SMALL_RUN " --lr 0.5e-2 --out pointed --resume"));
    bool still_has_commas = text_equal(localeconv()->decimal_point, ",");
    setlocale(LC_NUMERIC, "C");
    assert_true(still_has_commas);
    assert_string_equal(found.text, right.text);
}

static void *run_job(void *job)
{
    return trainrt_job_run(job, NULL) == TRAINRT_OK ? job : NULL;
}

static void two_jobs_run_at_once_and_never_share_a_folder(void **state)
{
    (void)state;
    trainrt_job *first = job_with("train", SMALL_RUN " --out first");
    trainrt_job *second = job_with("train", SMALL_RUN " --out second --budget 60%");
    trainrt_job *intruder = job_with("train", SMALL_RUN " --out first --resume");
    assert_ok(trainrt_job_open(first, &error));
    assert_fails(trainrt_job_run(intruder, &error), TRAINRT_INVALID, "in use by another run");
    trainrt_job_stop(intruder);
    trainrt_job_destroy(intruder);
    pthread_t thread;
    void *finished;
    require(pthread_create(&thread, NULL, run_job, first) == 0, "cannot start a thread");
    hash_text hash = finish_job(second);
    pthread_join(thread, &finished);
    assert_non_null(finished);
    assert_string_equal(trainrt_fields_text(trainrt_job_result(first), "state_hash"), hash.text);
    assert_string_equal(hash.text, hash_of_a_plain_run().text);
    trainrt_job_destroy(first);
}

static void batches_alone_are_those_that_are_trained_on(void **state)
{
    (void)state;
    trainrt_job *reader = job_with("plan", SMALL_RUN " --accumulate 2 --out unclaimed");
    trainrt_job *trained = job_with("train", SMALL_RUN " --accumulate 2 --out none");
    trainrt_batch batch = {.size = sizeof batch};
    assert_ok(trainrt_job_read_batch(reader, "train", 1, &batch, &error));
    assert_true(!trainrt_job_trainer(reader) && !path_exists("unclaimed"));
    assert_true(batch.input_dtype == TRAINRT_I32 && batch.input_shape.rank == 2 &&
                batch.input_shape.dims[0] == 4);
    assert_ok(trainrt_job_step(trained, NULL, &error));
    assert_ok(trainrt_job_step(trained, NULL, &error));
    /* The trainer still holds the step's second micro-batch. */
    int64_t half = 2 * batch.input_shape.dims[1];
    int32_t fed[2 * 16];
    assert_ok(trainrt_trainer_read(trainrt_job_trainer(trained), "inputs", 0, fed, 4 * half, &error));
    assert_memory_equal(fed, (const int32_t *)batch.inputs + half, (size_t)(4 * half));
    assert_ok(trainrt_trainer_read(trainrt_job_trainer(trained), "targets", 0, fed, 4 * half, &error));
    assert_memory_equal(fed, batch.targets + half, (size_t)(4 * half));
    trainrt_job_destroy(trained);
    trainrt_job_destroy(reader);

    reader = job_with("plan", TINY_MLP " --batch 3");
    assert_ok(trainrt_job_read_batch(reader, "train", 0, &batch, &error));
    assert_true(batch.input_dtype == TRAINRT_F32 && batch.input_shape.rank == 4);
    assert_true(batch.target_shape.rank == 1 && batch.target_shape.dims[0] == 3);
    trainrt_job_destroy(reader);
}

static void no_command_prints_or_takes_a_signal(void **state)
{
    (void)state;
    static const char *const commands[][2] = {
        {"train", SMALL_RUN " --out quiet --batch 64"}, /* with a note */
        {"eval", SMALL_GPT " --steps 1"},               /* with a warning */
        {"data", "--model quiet --data rows.jsonl"},
        {"plan", SMALL_GPT " --explain --budget 50% --report quiet.html --compare swap"},
        {"profile", SMALL_GPT " --steps 2"},
        {"verify", SMALL_GPT " --steps 1"},
        {"sweep", SMALL_GPT " --budget 1%,90% --csv quiet.csv"},
        {"models", ""},
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        trainrt_job *job = job_with(commands[i][0], commands[i][1]);
        fflush(NULL);
        int kept[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
        int capture = open("printed.txt", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        dup2(capture, STDOUT_FILENO);
        dup2(capture, STDERR_FILENO);
        trainrt_error error = {0};
        trainrt_status status = trainrt_job_run(job, &error);
        fflush(NULL);
        dup2(kept[0], STDOUT_FILENO);
        dup2(kept[1], STDERR_FILENO);
        struct stat printed;
        require(status == TRAINRT_OK && fstat(capture, &printed) == 0, "%s: %s", commands[i][0],
                error.message);
        assert_int_equal(printed.st_size, 0);
        assert_true(isnan(trainrt_fields_number(trainrt_job_result(job), "interrupted")));
        trainrt_job_destroy(job);
        close(capture);
        close(kept[0]);
        close(kept[1]);
    }
    struct sigaction action;
    assert_int_equal(sigaction(SIGTERM, NULL, &action), 0);
    assert_true(action.sa_handler == SIG_DFL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_result_is_the_commands_summary),
        cmocka_unit_test(the_example_ends_in_the_commands_state),
        cmocka_unit_test(a_loop_of_ones_own_has_the_same_bits),
        cmocka_unit_test(a_stopped_run_is_saved_and_resumes),
        cmocka_unit_test(a_stop_before_the_run_begins_leaves_nothing),
        cmocka_unit_test(a_failing_handler_ends_the_run_and_loses_nothing),
        cmocka_unit_test(a_run_from_before_an_option_had_its_default),
        cmocka_unit_test(a_locale_with_decimal_commas_changes_nothing),
        cmocka_unit_test(two_jobs_run_at_once_and_never_share_a_folder),
        cmocka_unit_test(batches_alone_are_those_that_are_trained_on),
        cmocka_unit_test(no_command_prints_or_takes_a_signal),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, NULL);
}
