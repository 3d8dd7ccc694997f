/* With OpenMP's binding, libgomp pins the first thread before main. The process must still use every core. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/processors.h"
#include "base/text.h"
#include "base/thread.h"
#include "tests/cli/program.h"

static int count_allowed(pthread_t thread)
{
    cpu_set_t allowed;
    return pthread_getaffinity_np(thread, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
}

static void *wait_for_exit(void *nothing)
{
    pause();
    return nothing;
}

/* This program again, as an application that links the library and so is pinned as it starts. */
static int probe(long processors, long threads)
{
    pthread_t helper;
    bool is_right = thread_start(&helper, wait_for_exit, NULL) == 0 && count_allowed(helper) == processors &&
                    processors_thread_count() >= threads;
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}

static long threads_of_the_command(void)
{
    program run = program_run_well("plan " TINY_MLP " --device cpu");
    const char *description = strstr(run.messages, "cpu: ");
    require(description, "no device is named in: %s", run.messages);
    long threads = strtol(description + strlen("cpu: "), NULL, 10);
    program_release(&run);
    return threads;
}

static void binding_leaves_all_cores(void **state)
{
    (void)state;
    cpu_set_t allowed;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    char list[8 * CPU_SETSIZE] = "";
    for (size_t processor = 0; processor < CPU_SETSIZE; processor++) {
        if (CPU_ISSET(processor, &allowed)) {
            text_append(list, sizeof list, "%s%zu", list[0] ? "," : "", processor);
        }
    }
    long cores = threads_of_the_command();
    assert_int_equal(cores, processors_thread_count());
    const char *const settings[][2] = {{"OMP_PROC_BIND", "true"},
                                       {"OMP_PROC_BIND", "spread"},
                                       {"OMP_PLACES", "cores"},
                                       {"OMP_PLACES", "sockets"},
                                       {"GOMP_CPU_AFFINITY", list}};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        setenv(settings[i][0], settings[i][1], 1);
        assert_in_range(threads_of_the_command(), cores, CPU_COUNT(&allowed));
        assert_shell("/proc/%d/exe %d %ld", (int)getpid(), CPU_COUNT(&allowed), cores);
        unsetenv(settings[i][0]);
    }
}

static void the_command_takes_omp_num_threads(void **state)
{
    (void)state;
    setenv("OMP_NUM_THREADS", "3", 1);
    assert_int_equal(threads_of_the_command(), 3);
    unsetenv("OMP_NUM_THREADS");
}

int main(int count, char **arguments)
{
    if (count == 3) {
        return probe(strtol(arguments[1], NULL, 10), strtol(arguments[2], NULL, 10));
    }
    unsetenv("OMP_WAIT_POLICY"); /* so that the command starts itself again, as it does for a user */
    unsetenv("OMP_NUM_THREADS");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(binding_leaves_all_cores),
        cmocka_unit_test(the_command_takes_omp_num_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
