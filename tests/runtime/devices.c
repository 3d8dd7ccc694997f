/* The parts of the cpu device: its swap file and its queues. */
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "runtime/devices/queue_threads.h"
#include "runtime/devices/swap_file.h"
#include "tests/runtime/tiered.h"

#define FILE_BYTES (3 * MIB)

static void check_ranges(swap_file *file)
{
    char *expected = calloc(2, FILE_BYTES);
    require(expected != NULL, "out of memory");
    char *found = expected + FILE_BYTES;
    random_stream random = random_start(1);
    for (int round = 0; round < 24; round++) {
        int64_t at = random_below(&random, FILE_BYTES);
        int64_t bytes =
            1 + random_below(&random, round % 2 == 0 ? FILE_BYTES - at : size_min(FILE_BYTES - at, 99));
        memset(expected + at, round + 1, (size_t)bytes);
        assert_ok(swap_file_write(file, at, expected + at, bytes, &error));
    }
    assert_ok(swap_file_resize(file, 2 * FILE_BYTES, &error));
    assert_ok(swap_file_read(file, 0, found, 777, &error));
    assert_ok(swap_file_read(file, 777, found + 777, FILE_BYTES - 777, &error));
    assert_memory_equal(found, expected, FILE_BYTES);
    assert_fails(swap_file_read(file, 4 * FILE_BYTES, found, 1, &error), TRAINRT_IO_ERROR,
                 "cannot read the swap file");
    free(expected);
}

static void the_swap_file_holds_any_range_outside_the_cache(void **state)
{
    (void)state;
    swap_folder_facts folder;
    assert_ok(swap_folder_inspect(file_scratch_folder(), &folder, &error));
    for (int direct = 0; direct <= 1; direct++) {
        int descriptor = dup(STDERR_FILENO); /* the lowest that is free, which the file will get */
        close(descriptor);
        swap_file *file;
        assert_ok(swap_file_create(file_scratch_folder(), (swap_file_options){direct, USUAL_CHECKSUM_COUNT},
                                   &file, &error));
        assert_ok(swap_file_resize(file, FILE_BYTES, &error));
        check_ranges(file);
        struct stat status;
        assert_true(fstat(descriptor, &status) == 0 && status.st_size == 2 * FILE_BYTES &&
                    status.st_nlink == 0);
        assert_true(folder.in_ram || cached_bytes(descriptor, FILE_BYTES) < FILE_BYTES / 4);
        swap_file_destroy(file);
    }
}

static void a_swap_file_that_cannot_be_had_is_an_error(void **state)
{
    (void)state;
    swap_folder_facts folder;
    assert_fails(swap_folder_inspect(scratch_path("absent").text, &folder, &error), TRAINRT_INVALID,
                 "absent");
    assert_fails(swap_folder_inspect(scratch_text("plain", "").text, &folder, &error), TRAINRT_INVALID,
                 "Not a directory");

    swap_file *file;
    assert_ok(swap_file_create(scratch_path("").text, (swap_file_options){true, USUAL_CHECKSUM_COUNT}, &file,
                               &error));
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, before.rlim_max});
    trainrt_error refusal;
    trainrt_status status = swap_file_resize(file, 2 * MIB, &refusal);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(status, TRAINRT_IO_ERROR);
    assert_contains(refusal.message, "cannot reserve 2 MiB");
    swap_file_destroy(file);
}

static void remember_warning(void *context, trainrt_log_level level, const char *message)
{
    if (level == TRAINRT_WARNING) {
        snprintf(context, 256, "%s", message);
    }
}

static void swapping_to_ram_draws_a_warning(void **state)
{
    (void)state;
    swap_folder_facts folder;
    if (TEST_DEVICES[1] == NULL || swap_folder_inspect("/dev/shm", &folder, NULL) != TRAINRT_OK) {
        skip();
    }
    trainrt_graph *g = random_network(1);
    for (int swaps = 0; swaps <= 1; swaps++) {
        char warning[256] = "";
        recipe how = {.device = {.name = "cpu",
                                 .swap_folder = "/dev/shm",
                                 .log = remember_warning,
                                 .log_context = warning},
                      .planning = {.budget_share = swaps ? 0.8 : 0, .policy = "swap"}};
        trainrt_trainer *trainer = new_trainer(g, how);
        train_briefly(trainer);
        assert_int_equal(test_contains(warning, "/dev/shm is itself in RAM"), swaps);
        trainrt_trainer_destroy(trainer);
    }
    trainrt_graph_destroy(g);
}

static void a_folder_in_ram_offers_no_more_than_the_free_ram(void **state)
{
    (void)state;
    swap_folder_facts folder;
    if (TEST_DEVICES[1] == NULL || swap_folder_inspect("/dev/shm", &folder, NULL) != TRAINRT_OK) {
        skip();
    }
    device *cpu;
    assert_ok(device_open(&(trainrt_device_options){.name = "cpu", .swap_folder = "/dev/shm"}, &cpu, &error));
    assert_fails(cpu->methods->resize(cpu, TIER_HOST, LARGEST_TENSOR_BYTES, 0, &error), TRAINRT_OUT_OF_MEMORY,
                 "of RAM is free");
    assert_ok(cpu->methods->resize(cpu, TIER_HOST, MIB, 0, &error));
    device_destroy(cpu);
}

static void free_disk_is_counted_in_fragments(void **state)
{
    (void)state;
    struct statfs shared_folder = {.f_bsize = MIB, .f_frsize = 4096, .f_blocks = 100, .f_bavail = 10};
    assert_int_equal(swap_folder_facts_of(&shared_folder).free_bytes, 40960);
}

typedef struct {
    sem_t begun[QUEUE_COUNT];
    int finished;
} rendezvous;

/* A task named "meet" ends only when the other queues are in theirs too. */
static trainrt_status run_named(void *context, const device_task *task, trainrt_error *error)
{
    rendezvous *meeting = context;
    if (text_equal(task->name, "fail")) {
        return FAIL(error, TRAINRT_IO_ERROR, "the disk is gone");
    }
    if (!text_equal(task->name, "meet")) {
        meeting->finished++;
        return TRAINRT_OK;
    }
    task_queue own = task_kind_queue(task->kind);
    for (task_queue other = 1; other < QUEUE_COUNT; other++) {
        sem_post(&meeting->begun[(own + other) % QUEUE_COUNT]);
    }
    struct timespec deadline = {time(NULL) + 60, 0};
    for (int others = 0; others < QUEUE_COUNT - 1; others++) {
        if (sem_timedwait(&meeting->begun[own], &deadline) != 0) {
            return FAIL(error, TRAINRT_INTERNAL_ERROR, "the queues do not overlap");
        }
    }
    return TRAINRT_OK;
}

static void queues_overlap_and_stop_at_a_failure(void **state)
{
    (void)state;
    rendezvous meeting = {0};
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        sem_init(&meeting.begun[queue], 0, 0);
    }
    device_task tasks[] = {
        {.kind = TASK_RUN, .name = "meet", .waits = no_tasks()},
        {.kind = TASK_IN, .name = "meet", .waits = no_tasks()},
        {.kind = TASK_OUT, .name = "meet", .waits = no_tasks()},
        {.kind = TASK_READ, .name = "meet", .waits = no_tasks()},
        {.kind = TASK_RUN, .name = "after", .waits = no_tasks()},
    };
    task_list list = {tasks, COUNT_OF(tasks)};
    task_list_add_wait(&list, 4, 2);
    queue_threads *made;
    assert_ok(queue_threads_create(run_named, &meeting, &made, &error));
    assert_ok(queue_threads_execute(made, &list, NULL, &error));
    assert_int_equal(meeting.finished, 1);

    tasks[0].name = tasks[1].name = tasks[2].name = tasks[3].name = "fail";
    tasks[0].kind = tasks[1].kind = tasks[3].kind = TASK_OUT;
    assert_fails(queue_threads_execute(made, &list, NULL, &error), TRAINRT_IO_ERROR,
                 "fail: the disk is gone");
    assert_int_equal(meeting.finished, 1);
    queue_threads_destroy(made);
}

/* One copy lies across two runs and the gap between them, and one in the other direction within the second.
 */
static void runs_are_relieved_of_what_copies_took(void **state)
{
    (void)state;
    device_task tasks[] = {{.kind = TASK_IN, .timed = {8, 16}, .taken_seconds = 2},
                           {.kind = TASK_RUN, .timed = {0, 10}, .taken_seconds = 9},
                           {.kind = TASK_RUN, .timed = {12, 20}},
                           {.kind = TASK_OUT, .timed = {13, 14}, .taken_seconds = 0.25},
                           {.kind = TASK_RUN, .timed = {20, 21}}};
    double seconds[] = {8, 10, 8, 1, 1};
    task_list_discount_copies(&(task_list){tasks, COUNT_OF(tasks)}, seconds);
    assert_memory_equal(seconds, ((double[]){8, 9.5, 6.75, 1, 1}), sizeof seconds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_swap_file_holds_any_range_outside_the_cache),
        cmocka_unit_test(a_swap_file_that_cannot_be_had_is_an_error),
        cmocka_unit_test(swapping_to_ram_draws_a_warning),
        cmocka_unit_test(a_folder_in_ram_offers_no_more_than_the_free_ram),
        cmocka_unit_test(free_disk_is_counted_in_fragments),
        cmocka_unit_test(queues_overlap_and_stop_at_a_failure),
        cmocka_unit_test(runs_are_relieved_of_what_copies_took),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
