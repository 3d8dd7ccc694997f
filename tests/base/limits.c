/* What the process learns of its limits, from mocks of /proc and /sys. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "base/path.h"
#include "base/processors.h"
#include "tests/support/testing.h"

#define MEMBERSHIP "proc/self/cgroup"
#define GROUPS "sys/fs/cgroup/"

/* Writes a file of the mock system of that name, and returns the system's root. */
static test_path write_mock(const char *system, const char *name, const char *text)
{
    path_text path = path_join(system, name);
    for (char *slash = strchr(path.text, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(scratch_path(path.text).text, 0700);
        *slash = '/';
    }
    scratch_text(path.text, text);
    return scratch_path(system);
}

static void memory_in_version_2(void **state)
{
    (void)state;
    test_path root = write_mock("a", MEMBERSHIP, "0::/outer/inner\n");
    write_mock("a", GROUPS "outer/inner/memory.max", "max\n");
    assert_int_equal(cgroup_free_bytes(root.text), INT64_MAX);
    write_mock("a", GROUPS "outer/memory.max", "1000\n");
    write_mock("a", GROUPS "outer/memory.current", "900\n");
    assert_int_equal(cgroup_free_bytes(root.text), 100);
    write_mock("a", GROUPS "outer/memory.stat",
               "file 800\nshmem 100\nfile_dirty 30\nfile_writeback 20\ninactive_file 200\nactive_file 500\n");
    assert_int_equal(cgroup_free_bytes(root.text), 750);
    write_mock("a", GROUPS "outer/inner/memory.high", "600\n");
    write_mock("a", GROUPS "outer/inner/memory.current", "50\n");
    assert_int_equal(cgroup_free_bytes(root.text), 550);
}

static void memory_in_version_1(void **state)
{
    (void)state;
    test_path root = write_mock("b", MEMBERSHIP, "5:cpu:/x\n4:memory:/docker/abc/job\n0::/\n");
    write_mock("b", GROUPS "memory/memory.limit_in_bytes", "9223372036854771712\n");
    write_mock("b", GROUPS "memory/job/memory.limit_in_bytes", "4096\n");
    write_mock("b", GROUPS "memory/job/memory.usage_in_bytes", "4000\n");
    assert_int_equal(cgroup_free_bytes(root.text), 96);
    write_mock("b", GROUPS "memory/job/memory.stat",
               "active_file 1\ntotal_dirty 100\ntotal_inactive_file 1000\ntotal_active_file 2000\n");
    assert_int_equal(cgroup_free_bytes(root.text), 2996);
    write_mock("b", GROUPS "memory/memory.usage_in_bytes", "4000\n");
    write_mock("b", GROUPS "memory/memory.stat", "hierarchical_memory_limit 5000\n");
    assert_int_equal(cgroup_free_bytes(root.text), 1000);
}

static void a_quota_in_version_2(void **state)
{
    (void)state;
    test_path root = write_mock("c", MEMBERSHIP, "0::/outer/odd:name\n");
    write_mock("c", GROUPS "outer/odd:name/cpu.max", "max 100000\n");
    assert_int_equal(cgroup_quota_processors(root.text), INT64_MAX);
    write_mock("c", GROUPS "cpu.max", "800000 100000\n");
    assert_int_equal(cgroup_quota_processors(root.text), 8);
    write_mock("c", GROUPS "outer/cpu.max", "125000 50000\n");
    assert_int_equal(cgroup_quota_processors(root.text), 3);
    write_mock("c", GROUPS "outer/odd:name/cpu.max", "1000 100000\n");
    assert_int_equal(cgroup_quota_processors(root.text), 1);
}

static void a_quota_in_version_1(void **state)
{
    (void)state;
    test_path root = write_mock("d", MEMBERSHIP, "junk\n6:cpuset:/other\n4:cpuacct,cpu:/outer/inner\n");
    write_mock("d", GROUPS "cpuset/other/cpu.cfs_quota_us", "1\n");
    write_mock("d", GROUPS "cpuset/other/cpu.cfs_period_us", "1\n");
    write_mock("d", GROUPS "cpu/outer/inner/cpu.cfs_quota_us", "-1\n");
    write_mock("d", GROUPS "cpu/outer/inner/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cgroup_quota_processors(root.text), INT64_MAX);
    write_mock("d", GROUPS "cpu/outer/cpu.cfs_quota_us", "400000\n");
    write_mock("d", GROUPS "cpu/outer/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cgroup_quota_processors(root.text), 4);

    root = write_mock("e", MEMBERSHIP, "4:cpu,cpuacct:/docker/abc\n");
    write_mock("e", GROUPS "cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    write_mock("e", GROUPS "cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cgroup_quota_processors(root.text), 2);
    assert_int_equal(cgroup_quota_processors(scratch_path("absent").text), INT64_MAX);
}

static void siblings_are_one_core(void **state)
{
    (void)state;
    static const char *const siblings[] = {"0,2\n", "1,3\n", "0,2\n", "1,3\n", "4-5\n", "4-5\n", "6\n"};
    for (size_t i = 0; i < COUNT_OF(siblings); i++) {
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", i);
        write_mock("f", name, siblings[i]);
    }
    /* Processors 7 and 8 have no topology, as in some sandboxes. */
    static const int32_t masks_and_cores[][2] = {{0x7f, 4}, {0x05, 1}, {0x0c, 2}, {0x30, 1}, {0x181, 3}};
    for (size_t i = 0; i < COUNT_OF(masks_and_cores); i++) {
        cpu_set_t allowed;
        CPU_ZERO(&allowed);
        for (size_t processor = 0; processor < 16; processor++) {
            if (masks_and_cores[i][0] >> processor & 1) {
                CPU_SET(processor, &allowed);
            }
        }
        assert_int_equal(processors_count_cores(scratch_path("f").text, &allowed), masks_and_cores[i][1]);
    }
}

static void omp_num_threads_is_the_default(void **state)
{
    (void)state;
    unsetenv("OMP_NUM_THREADS");
    int32_t cores = processors_thread_count();
    const struct {
        const char *setting;
        int32_t threads;
    } cases[] = {{"1", 1},    {" 37", 37},  {"5,2", 5},     {"99999", MOST_THREADS},
                 {"", cores}, {"0", cores}, {"many", cores}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("OMP_NUM_THREADS", cases[i].setting, 1);
        assert_int_equal(processors_thread_count(), cases[i].threads);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_in_version_2),   cmocka_unit_test(memory_in_version_1),
        cmocka_unit_test(a_quota_in_version_2),  cmocka_unit_test(a_quota_in_version_1),
        cmocka_unit_test(siblings_are_one_core), cmocka_unit_test(omp_num_threads_is_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
