/* What a host application relies on: trainers in threads of their own, and progress through a callback. */
#include <inttypes.h>
#include <pthread.h>

#include "base/text.h"
#include "tests/library/sample_ops.h"

typedef struct {
    const char *device_name;
    bool custom;
    outcome result;
} job;

static void *train(void *argument)
{
    job *self = argument;
    op_counters counters = {0};
    trainrt_graph *g = self->custom ? gated_network(&counters, true) : random_network(1);
    trainrt_trainer *trainer = new_trainer(g, (recipe){.device = {.name = self->device_name, .threads = 2},
                                                       .planning = {.budget_share = 0.6},
                                                       .trainer = {.evaluates = 1}});
    trainrt_graph_destroy(g);
    self->result = train_briefly(trainer);
    trainrt_trainer_destroy(trainer);
    return NULL;
}

static void two_trainers_work_in_two_threads(void **state)
{
    (void)state;
    for (const char *const *name = TEST_DEVICES; *name != NULL; name++) {
        job together[] = {{.device_name = *name}, {.device_name = *name, .custom = true}};
        pthread_t threads[COUNT_OF(together)];
        for (size_t i = 0; i < COUNT_OF(together); i++) {
            assert_int_equal(pthread_create(&threads[i], NULL, train, &together[i]), 0);
        }
        for (size_t i = 0; i < COUNT_OF(together); i++) {
            assert_int_equal(pthread_join(threads[i], NULL), 0);
        }
        for (size_t i = 0; i < COUNT_OF(together); i++) {
            job alone = {.device_name = *name, .custom = together[i].custom};
            train(&alone);
            assert_true(outcomes_equal(&alone.result, &together[i].result));
        }
    }
}

typedef struct {
    char stages[1024];
    trainrt_trainer *trainer;
    trainrt_error refusal;
} listener;

static void note_progress(void *context, const trainrt_progress *progress)
{
    listener *self = context;
    text_append(self->stages, sizeof self->stages, "%s %" PRId64 "/%" PRId64 ", ", progress->stage,
                progress->done, progress->total);
    if (self->trainer != NULL) {
        trainrt_trainer_step(self->trainer, NULL, &self->refusal);
    }
}

static void progress_names_every_stage(void **state)
{
    (void)state;
    listener heard = {0};
    trainrt_graph *g = new_graph();
    trainrt_graph_loss(g, classify(g, parameter(g, SHAPE(2, 3), 1)));
    heard.trainer = new_trainer(g, (recipe){.trainer = {.optimizer = "sgd",
                                                        .evaluates = 1,
                                                        .total_steps = 9,
                                                        .progress = note_progress,
                                                        .progress_context = &heard}});
    trainrt_graph_destroy(g);
    feed(heard.trainer, 0);
    step(heard.trainer);
    step(heard.trainer);
    assert_ok(trainrt_trainer_save(heard.trainer, scratch_path("state").text, NULL, &error));
    assert_ok(trainrt_trainer_load(heard.trainer, scratch_path("state").text, &error));
    assert_string_equal(heard.stages,
                        "compile 0/2, compile 1/2, compile 2/2, plan 0/1, plan 1/1, start 0/1, start 1/1, "
                        "step 1/9, step 2/9, plan 0/1, plan 1/1, save 1/2, save 2/2, load 1/2, load 2/2, ");
    assert_contains(heard.refusal.message, "a callback cannot use the trainer");
    trainrt_trainer_destroy(heard.trainer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_trainers_work_in_two_threads),
        cmocka_unit_test(progress_names_every_stage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
