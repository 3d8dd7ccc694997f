/* A process forks while it has a trainer or a runner, as one does that starts workers to load its data. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/library/toy_step.h"
#include "tests/runtime/support.h"

/* CMocka's assertions would go on to the next test in the child. */
#define CHILD_REQUIRES(condition)                                                                            \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "in the child, this is false: %s\n", #condition);                                \
            _exit(EXIT_FAILURE);                                                                             \
        }                                                                                                    \
    } while (0)

static void run_in_child(void (*work)(void *), void *argument)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(120); /* ends a child that hangs */
        work(argument);
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static int count_nameless_files(void)
{
    int count = 0;
    for (int descriptor = STDERR_FILENO + 1; descriptor < 256; descriptor++) {
        struct stat status;
        count += fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0;
    }
    return count;
}

static bool is_mapped(void *page)
{
    unsigned char resident;
    return mincore(page, 1, &resident) == 0;
}

typedef struct {
    trainrt_trainer *trainer;
    int other_nameless_files;
} inheritance;

static void try_the_parents_trainer(void *argument)
{
    const inheritance *given = argument;
    trainrt_trainer *trainer = given->trainer;
    CHILD_REQUIRES(!is_mapped(trainer->device->arena));
    CHILD_REQUIRES(count_nameless_files() == given->other_nameless_files);
    trainrt_error error;
    CHILD_REQUIRES(trainrt_trainer_step(trainer, NULL, &error) == TRAINRT_INVALID);
    CHILD_REQUIRES(test_contains(error.message, "forked"));
    char bytes[TRAINRT_HASH_TEXT_BYTES] = "";
    const char *name = tensor_at(trainer, 0).name;
    CHILD_REQUIRES(trainrt_trainer_evaluate(trainer, NULL) == TRAINRT_INVALID);
    CHILD_REQUIRES(trainrt_trainer_write(trainer, name, 0, bytes, 4, NULL) == TRAINRT_INVALID);
    CHILD_REQUIRES(trainrt_trainer_read(trainer, name, 0, bytes, 4, NULL) == TRAINRT_INVALID);
    CHILD_REQUIRES(trainrt_trainer_state_hash(trainer, bytes, NULL) == TRAINRT_INVALID);
    CHILD_REQUIRES(trainrt_trainer_save(trainer, scratch_path("other").text, NULL, NULL) == TRAINRT_INVALID);
    CHILD_REQUIRES(trainrt_trainer_load(trainer, scratch_path("state").text, NULL) == TRAINRT_INVALID);
    trainrt_trainer_destroy(trainer);
}

static recipe swapping_on(const char *device_name)
{
    return (recipe){.device = {.name = device_name, .threads = 2},
                    .planning = {.budget_share = 0.6, .policy = "swap"},
                    .trainer = {.evaluates = 1}};
}

static void a_child_is_refused_and_the_parent_is_unharmed(void **state)
{
    (void)state;
    trainrt_graph *g = random_network(1);
    for (const char *const *name = TEST_DEVICES; *name != NULL; name++) {
        outcome outcomes[2];
        for (int forks = 0; forks < 2; forks++) {
            int nameless_files = count_nameless_files();
            trainrt_trainer *trainer = new_trainer(g, swapping_on(*name));
            train_briefly(trainer);
            assert_ok(trainrt_trainer_save(trainer, scratch_path("state").text, NULL, &error));
            assert_true(is_mapped(trainer->device->arena));
            assert_int_equal(count_nameless_files() - nameless_files, test_contains(*name, "cpu"));
            if (forks) {
                run_in_child(try_the_parents_trainer, &(inheritance){trainer, nameless_files});
            }
            outcomes[forks] = train_briefly(trainer);
            trainrt_trainer_destroy(trainer);
        }
        assert_true(outcomes_equal(&outcomes[0], &outcomes[1]));
    }
    trainrt_graph_destroy(g);
}

static void train_anew(void *graph)
{
    trainrt_trainer *trainer;
    CHILD_REQUIRES(try_trainer(graph, swapping_on("cpu"), &trainer, NULL) == TRAINRT_OK);
    CHILD_REQUIRES(test_contains(trainer->device->facts.description, "1 thread,"));
    feed(trainer, 0);
    CHILD_REQUIRES(trainrt_trainer_step(trainer, NULL, NULL) == TRAINRT_OK);
    trainrt_trainer_destroy(trainer);
}

static void a_child_can_have_a_trainer_of_its_own(void **state)
{
    (void)state;
    if (TEST_DEVICES[1] == NULL) {
        skip();
    }
    trainrt_graph *g = random_network(1);
    trainrt_trainer *trainer = new_trainer(g, swapping_on("cpu"));
    train_briefly(trainer);
    run_in_child(train_anew, g);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

static trainrt_status execute_overlapped(toy_memory *memory, trainrt_error *error)
{
    trainrt_execute_options options = {sizeof options, toy_handler, memory, .overlaps = 1};
    return trainrt_runner_execute(memory->runner, &options, error);
}

static void execute_and_destroy(void *memory)
{
    CHILD_REQUIRES(execute_overlapped(memory, NULL) == TRAINRT_OK);
    trainrt_runner_destroy(((toy_memory *)memory)->runner);
}

static void a_runner_works_on_in_a_child(void **state)
{
    (void)state;
    trainrt_trace *trace;
    trainrt_plan *plan;
    trainrt_runner *runner;
    assert_ok(toy_trace(1, &trace, &error));
    assert_ok(trainrt_plan_create(trace, NULL, &plan, &error));
    assert_ok(trainrt_runner_create(trace, plan, &runner, &error));
    toy_memory memory = toy_memory_create(trace, runner);
    assert_ok(execute_overlapped(&memory, &error));
    run_in_child(execute_and_destroy, &memory);
    toy_memory_release(&memory);
    trainrt_runner_destroy(runner);
    trainrt_plan_destroy(plan);
    trainrt_trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_is_refused_and_the_parent_is_unharmed),
        cmocka_unit_test(a_child_can_have_a_trainer_of_its_own),
        cmocka_unit_test(a_runner_works_on_in_a_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
