/* Reads Linux's accounts of memory and processors. */
#include "runtime/devices/system.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "base/size.h"

/* The number after `key` on the first line that starts with it, or -1. */
static int64_t read_number(const char *folder, const char *name, const char *key)
{
    char text[PATH_MAX + 64];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    if (file == NULL) {
        return -1;
    }
    int64_t number = -1;
    while (fgets(text, sizeof text, file) != NULL) {
        if (strncmp(text, key, strlen(key)) == 0) {
            char *start = text + strlen(key);
            char *end;
            long long value = strtoll(start, &end, 10);
            number = end == start ? -1 : value;
            break;
        }
    }
    fclose(file);
    return number;
}

typedef struct {
    const char *controller; /* as it stands in a line of /proc/self/cgroup */
    const char *subfolder;
    const char *limit;
    const char *usage;
    const char *reclaimable;
} cgroup_version;

static const cgroup_version CGROUP_VERSIONS[] = {
    {"::", "", "memory.max", "memory.current", "inactive_file "},
    {":memory:", "/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "},
};

/* A group is bound by its ancestors' limits too. In a container only the mount's root may be visible. */
static int64_t group_free_bytes(const cgroup_version *version, const char *mount_folder, const char *group)
{
    char folder[PATH_MAX];
    size_t root_length = strlen(mount_folder) + strlen(version->subfolder);
    snprintf(folder, sizeof folder, "%s%s%.*s", mount_folder, version->subfolder, (int)strcspn(group, "\n"),
             group);
    int64_t free_bytes = TRAINRT_UNLIMITED;
    for (;;) {
        int64_t limit = read_number(folder, version->limit, "");
        if (limit >= 0) {
            int64_t usage = size_max(read_number(folder, version->usage, ""), 0);
            int64_t reclaimable = size_max(read_number(folder, "memory.stat", version->reclaimable), 0);
            free_bytes = size_min(free_bytes, size_max(limit - size_max(usage - reclaimable, 0), 0));
        }
        char *slash = strrchr(folder, '/');
        if (slash == NULL || (size_t)(slash - folder) < root_length) {
            return free_bytes;
        }
        *slash = '\0';
    }
}

int64_t system_cgroup_free_bytes(const char *membership_path, const char *mount_folder)
{
    int64_t free_bytes = TRAINRT_UNLIMITED;
    FILE *file = fopen(membership_path, "re");
    if (file == NULL) {
        return free_bytes;
    }
    char line[PATH_MAX / 2];
    while (fgets(line, sizeof line, file) != NULL) {
        const char *rest = line + strspn(line, "0123456789");
        for (size_t i = 0; i < COUNT_OF(CGROUP_VERSIONS); i++) {
            const cgroup_version *version = &CGROUP_VERSIONS[i];
            size_t length = strlen(version->controller);
            if (strncmp(rest, version->controller, length) == 0) {
                free_bytes = size_min(free_bytes, group_free_bytes(version, mount_folder, rest + length));
            }
        }
    }
    fclose(file);
    return free_bytes;
}

static int64_t address_space_free_bytes(void)
{
    /* Each thread that starts later maps a stack and an allocator's arena. */
    const int64_t thread_bytes = 96 * MIB;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur > (rlim_t)LARGEST_TOTAL_BYTES) {
        return TRAINRT_UNLIMITED;
    }
    int64_t mapped_bytes = size_max(read_number("/proc/self", "status", "VmSize:"), 0) * KIB;
    int64_t room_bytes = size_max((int64_t)limit.rlim_cur - mapped_bytes, 0);
    return size_max(room_bytes - (system_core_count() + 2) * thread_bytes, room_bytes / 4);
}

int64_t system_free_bytes(void)
{
    int64_t available_bytes = read_number("/proc", "meminfo", "MemAvailable:") * KIB;
    if (available_bytes < 0) {
        available_bytes = (int64_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
    }
    int64_t group_bytes = system_cgroup_free_bytes("/proc/self/cgroup", "/sys/fs/cgroup");
    return size_min(size_min(available_bytes, group_bytes), address_space_free_bytes());
}

/* cpu.max holds a quota and a period, or "max". */
static int64_t quota_cores(void)
{
    int64_t quota = read_number("/sys/fs/cgroup", "cpu.max", "");
    char key[32];
    snprintf(key, sizeof key, "%lld ", (long long)quota);
    int64_t period = read_number("/sys/fs/cgroup", "cpu.max", key);
    return quota > 0 && period > 0 ? size_divide_up(quota, period) : INT32_MAX;
}

int32_t system_core_count(void)
{
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                        : sysconf(_SC_NPROCESSORS_ONLN);
    return (int32_t)size_max(size_min(cores, quota_cores()), 1);
}

trainrt_status system_map(int64_t bytes, char **pages, trainrt_error *error)
{
    size_t length = (size_t)size_max(bytes, 1);
    void *mapped = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) {
        return FAIL(error, TRAINRT_OUT_OF_MEMORY, "cannot allocate %s of RAM (%s); give a smaller budget",
                    size_format(bytes).text, strerror(errno));
    }
    /* Huge pages spare the TLB, and direct I/O pins fewer of them. It is only a hint. */
    madvise(mapped, length, MADV_HUGEPAGE);
    *pages = mapped;
    return TRAINRT_OK;
}

void system_unmap(char *pages, int64_t bytes)
{
    if (pages != NULL) {
        munmap(pages, (size_t)size_max(bytes, 1));
    }
}
