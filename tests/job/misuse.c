/* Tests the table of options, and that the public API of jobs refuses what is wrong and then goes on. */
#include <math.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "tests/job/jobs.h"

#define assert_invalid(call, words) assert_fails(call, TRAINRT_INVALID, words)

static void nulls_are_refused(void **state)
{
    (void)state;
    trainrt_job *job = job_with("train", SMALL_GPT);
    trainrt_job *none = job;
    const trainrt_fields *fields;
    trainrt_batch batch = {.size = sizeof batch};
    assert_invalid(trainrt_job_create(NULL, NULL, NULL, &none, &error), "NULL");
    assert_null(none);
    assert_invalid(trainrt_job_create("train", NULL, NULL, NULL, &error), "NULL");
    assert_invalid(trainrt_job_set(NULL, "steps", "1", &error), "NULL");
    assert_invalid(trainrt_job_set(job, NULL, "1", &error), "NULL");
    assert_invalid(trainrt_job_run(NULL, &error), "NULL");
    assert_invalid(trainrt_job_open(NULL, &error), "NULL");
    assert_invalid(trainrt_job_plan(NULL, &error), "NULL");
    assert_invalid(trainrt_job_step(NULL, NULL, &error), "NULL");
    assert_invalid(trainrt_job_begin(NULL, &error), "NULL");
    assert_invalid(trainrt_job_save(NULL, &error), "NULL");
    assert_invalid(trainrt_job_export(job, NULL, &error), "NULL");
    assert_invalid(trainrt_job_describe(NULL, &fields, &error), "NULL");
    assert_invalid(trainrt_job_describe(job, NULL, &error), "NULL");
    assert_invalid(trainrt_job_validate(job, NULL, &error), "NULL");
    assert_invalid(trainrt_job_read_batch(job, NULL, 0, &batch, &error), "NULL");
    assert_invalid(trainrt_job_read_batch(job, "train", 0, NULL, &error), "NULL");
    assert_invalid(trainrt_option_at(0, NULL, &error), "NULL");
    assert_invalid(trainrt_fields_at(NULL, 0, &(trainrt_field){.size = sizeof(trainrt_field)}, &error),
                   "no field 0");
    assert_int_equal(trainrt_job_set(job, "steps", "many", NULL), TRAINRT_INVALID);
    assert_true(isnan(trainrt_fields_number(NULL, "loss")) && !trainrt_fields_text(NULL, NULL));
    assert_true(!trainrt_job_result(NULL) && !trainrt_job_result(job));
    assert_true(!trainrt_job_trainer(NULL) && !trainrt_job_trainer(job));
    assert_false(trainrt_command_takes(NULL, "lr") || trainrt_command_takes("train", NULL));
    trainrt_job_stop(NULL);
    trainrt_job_destroy(NULL);
    trainrt_job_destroy(job);
}

static void a_refused_option_changes_nothing(void **state)
{
    (void)state;
    trainrt_job *job;
    assert_invalid(trainrt_job_create("trian", NULL, NULL, &job, &error), "did you mean 'train'?");
    job = job_with("train", SMALL_GPT " --steps 2");
    assert_invalid(trainrt_job_set(job, "steps", "0", &error), "--steps: '0' is not a whole number");
    assert_invalid(trainrt_job_set(job, "steps", NULL, &error), "needs a value");
    assert_invalid(trainrt_job_set(job, "--steps", "1", &error), "without its first two dashes");
    assert_invalid(trainrt_job_set(job, "learning_rate", "1", &error), "did you mean '--lr'?");
    assert_invalid(trainrt_job_set(job, "machine", "v100", &error), "train does not take --machine");
    assert_invalid(trainrt_job_set(job, "resume", "yes", &error), "takes no value");
    const trainrt_fields *facts;
    assert_ok(trainrt_job_describe(job, &facts, &error));
    assert_true(trainrt_fields_number(facts, "steps") == 2);
    assert_invalid(trainrt_job_set(job, "steps", "3", &error), "once the job has been opened");
    trainrt_job_destroy(job);

    job = job_with("train", SMALL_GPT " --steps 1 --save-every 1");
    assert_invalid(trainrt_job_run(job, &error), "no meaning without --out");
    assert_ok(trainrt_job_set(job, "out", "mended", &error));
    finish_job(job);
}

static void calls_out_of_turn_are_refused_and_harmless(void **state)
{
    (void)state;
    const trainrt_fields *fields;
    trainrt_batch batch = {.size = sizeof batch};
    trainrt_job *job = job_with("train", SMALL_GPT " --steps 1");
    assert_invalid(trainrt_job_validate(job, &fields, &error), "no data to validate on");
    assert_invalid(trainrt_job_save(job, &error), "no folder");
    assert_invalid(trainrt_job_export(job, ".", &error), "it exists");
    assert_invalid(trainrt_job_read_batch(job, "test", 0, &batch, &error), "neither train nor validation");
    assert_invalid(trainrt_job_read_batch(job, "validation", 0, &batch, &error), "no batch 0");
    assert_invalid(trainrt_job_read_batch(job, "train", -1, &batch, &error), "no batch -1");
    assert_invalid(trainrt_job_read_batch(job, "train", INT64_MAX, &batch, &error), "no batch");
    assert_invalid(trainrt_job_step(job, &(trainrt_step_report){.size = 0}, &error), "size");
    assert_ok(trainrt_job_step(job, NULL, &error));
    assert_invalid(trainrt_job_step(job, NULL, &error), "the run has ended");
    assert_ok(trainrt_job_run(job, &error));
    assert_invalid(trainrt_job_run(job, &error), "run already");
    trainrt_job_destroy(job);

    job = job_with("sweep", SMALL_GPT);
    assert_invalid(trainrt_job_open(job, &error), "only run");
    assert_invalid(trainrt_job_plan(job, &error), "only by running");
    assert_invalid(trainrt_job_step(job, NULL, &error), "needs a \"train\" job");
    trainrt_job_destroy(job);
}

static void a_job_that_failed_refuses_more_work(void **state)
{
    (void)state;
    trainrt_job *job = job_with("train", SMALL_RUN " --budget 1KiB --out unfit");
    trainrt_error refusal;
    assert_int_equal(trainrt_job_plan(job, &refusal), TRAINRT_DOES_NOT_FIT);
    assert_true(refusal.working_budget_bytes > 1024);
    assert_invalid(trainrt_job_run(job, &error), "has failed");
    const trainrt_fields *facts;
    assert_ok(trainrt_job_describe(job, &facts, &error));
    trainrt_job_destroy(job);
    assert_false(path_exists("unfit"));

    job = job_with("train", SMALL_GPT " --optimizer sgd --lr 1e30");
    assert_fails(trainrt_job_run(job, &error), TRAINRT_DIVERGED, "not finite");
    assert_null(trainrt_job_result(job));
    trainrt_job_destroy(job);
}

static trainrt_status step_again(void *context, const trainrt_event *event, trainrt_error *error)
{
    return text_equal(event->name, "step") ? trainrt_job_step(*(trainrt_job **)context, NULL, error)
                                           : TRAINRT_OK;
}

static void a_handler_cannot_put_its_job_to_work(void **state)
{
    (void)state;
    trainrt_job *job = job_with_handler("train", SMALL_GPT, step_again, (void *)&job);
    assert_invalid(trainrt_job_run(job, &error), "may only stop it");
    trainrt_job_destroy(job);
}

static void a_forked_child_leaves_the_job_alone(void **state)
{
    (void)state;
    trainrt_job *job = job_with("train", SMALL_RUN " --out forked");
    assert_ok(trainrt_job_open(job, &error));
    pid_t child = fork();
    if (child == 0) {
        bool is_refused = trainrt_job_run(job, NULL) == TRAINRT_INVALID;
        trainrt_job_destroy(job);
        _exit(!is_refused);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(path_exists("forked/checkpoints/trainrt.lock"));
    finish_job(job);
}

static void the_options_are_listed(void **state)
{
    (void)state;
    trainrt_option_report option = {.size = sizeof option};
    int32_t checked = 0;
    for (int32_t index = 0; index < trainrt_option_count(); index++) {
        assert_ok(trainrt_option_at(index, &option, &error));
        assert_true(option.help[0] && option.section[0] && option.name[0] != '-');
        assert_int_equal(option.kind == TRAINRT_OPTION_SWITCH, option.value_name == NULL);
        if (text_equal(option.name, "momentum")) {
            assert_true(option.kind == TRAINRT_OPTION_NUMBER && option.is_compared && !option.repeats);
            assert_string_equal(option.default_text, "0.9");
            checked++;
        } else if (text_equal(option.name, "set")) {
            checked += option.repeats && option.varies;
        }
    }
    assert_int_equal(checked, 2);
    assert_invalid(trainrt_option_at(trainrt_option_count(), &option, &error), "there is no option");
    assert_true(trainrt_command_takes("train", "lr") && !trainrt_command_takes("eval", "lr"));
    assert_string_equal(trainrt_model_name(1), "vgg16");
    assert_null(trainrt_model_name(-1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nulls_are_refused),
        cmocka_unit_test(a_refused_option_changes_nothing),
        cmocka_unit_test(calls_out_of_turn_are_refused_and_harmless),
        cmocka_unit_test(a_job_that_failed_refuses_more_work),
        cmocka_unit_test(a_handler_cannot_put_its_job_to_work),
        cmocka_unit_test(a_forked_child_leaves_the_job_alone),
        cmocka_unit_test(the_options_are_listed),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, NULL);
}
