/* Finds the process's control groups, and takes the tightest limit on the way up to their root. */
#include "base/cgroup.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/kernel_file.h"
#include "base/path.h"
#include "base/size.h"

/* What one group's folder allows, or INT64_MAX. */
typedef int64_t limit_reader(const char *folder);

/* ---- Memory ---- */

typedef struct {
    const char *usage; /* a file; the rest are keys in memory.stat */
    const char *active_file, *inactive_file, *dirty, *writeback;
} memory_names;

static int64_t statistic(const char *folder, const char *key)
{
    return size_min(size_max(kernel_file_number(folder, "memory.stat", key), 0), LARGEST_TOTAL_BYTES);
}

/* A negative limit is none. A file that was read twice is "active", and the kernel still drops its clean
 * pages before it kills anything. */
static int64_t room_under(int64_t limit_bytes, const char *folder, const memory_names *names)
{
    if (limit_bytes < 0) {
        return INT64_MAX;
    }
    int64_t clean_bytes = statistic(folder, names->active_file) + statistic(folder, names->inactive_file) -
                          statistic(folder, names->dirty) - statistic(folder, names->writeback);
    int64_t held_bytes = size_max(kernel_file_number(folder, names->usage, ""), 0) - size_max(clean_bytes, 0);
    return size_max(limit_bytes - size_max(held_bytes, 0), 0);
}

/* The hierarchical limit includes those of ancestors that a container cannot see. */
static int64_t read_memory_v1(const char *folder)
{
    static const memory_names names = {"memory.usage_in_bytes", "total_active_file ", "total_inactive_file ",
                                       "total_dirty ", "total_writeback "};
    return size_min(
        room_under(kernel_file_number(folder, "memory.limit_in_bytes", ""), folder, &names),
        room_under(kernel_file_number(folder, "memory.stat", "hierarchical_memory_limit "), folder, &names));
}

/* Above memory.high a process is not killed, but it is slowed almost to a stop. */
static int64_t read_memory_v2(const char *folder)
{
    static const memory_names names = {"memory.current", "active_file ", "inactive_file ", "file_dirty ",
                                       "file_writeback "};
    return size_min(room_under(kernel_file_number(folder, "memory.max", ""), folder, &names),
                    room_under(kernel_file_number(folder, "memory.high", ""), folder, &names));
}

/* ---- Processors ---- */

static int64_t whole_processors(int64_t quota, int64_t period)
{
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

static int64_t read_quota_v1(const char *folder)
{
    return whole_processors(kernel_file_number(folder, "cpu.cfs_quota_us", ""),
                            kernel_file_number(folder, "cpu.cfs_period_us", ""));
}

/* cpu.max holds a quota or "max", and then the period. */
static int64_t read_quota_v2(const char *folder)
{
    int64_t quota = kernel_file_number(folder, "cpu.max", "");
    char key[32];
    snprintf(key, sizeof key, "%" PRId64 " ", quota);
    return whole_processors(quota, kernel_file_number(folder, "cpu.max", key));
}

/* ---- The hierarchy ---- */

/* A container may have only its own part of the hierarchy mounted, while `group` is the whole path. So
 * leading names are dropped until a folder exists. */
static int64_t tightest_on_path(const char *mount, const char *group, limit_reader *read_limit)
{
    path_text folder = path_join(mount, group);
    while (*group != '\0' && !path_is_folder(folder.text)) {
        group = strchrnul(group + 1, '/');
        folder = path_join(mount, group);
    }
    int64_t limit = INT64_MAX;
    for (char *end = strchr(folder.text, '\0'); end != NULL && (size_t)(end - folder.text) >= strlen(mount);
         end = strrchr(folder.text, '/')) {
        *end = '\0';
        limit = size_min(limit, read_limit(folder.text));
    }
    return limit;
}

static bool lists_controller(const char *list, const char *controller)
{
    for (;; list++) {
        size_t length = strcspn(list, ",");
        if (length == strlen(controller) && strncmp(list, controller, length) == 0) {
            return true;
        }
        list += length;
        if (*list == '\0') {
            return false;
        }
    }
}

/* A line of /proc/self/cgroup is such as "4:cpu,cpuacct:/a/b" in version 1, and "0::/a/b" in version 2. */
static int64_t tightest_limit(const char *root, const char *controller, limit_reader *read_v1,
                              limit_reader *read_v2)
{
    FILE *file = fopen(path_join(root, "proc/self/cgroup").text, "re");
    if (file == NULL) {
        return INT64_MAX;
    }
    const path_text mounts = path_join(root, "sys/fs/cgroup");
    int64_t limit = INT64_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group != NULL && controllers[0] == '\0') {
            limit = size_min(limit, tightest_on_path(mounts.text, group, read_v2));
        } else if (group != NULL && lists_controller(controllers, controller)) {
            /* Controllers that share a hierarchy are mounted under the list of their names, or linked. */
            path_text mount = path_join(mounts.text, controllers);
            mount = path_is_folder(mount.text) ? mount : path_join(mounts.text, controller);
            limit = size_min(limit, tightest_on_path(mount.text, group, read_v1));
        }
    }
    fclose(file);
    return limit;
}

int64_t cgroup_free_bytes(const char *root)
{
    return tightest_limit(root, "memory", read_memory_v1, read_memory_v2);
}

int64_t cgroup_quota_processors(const char *root)
{
    return tightest_limit(root, "cpu", read_quota_v1, read_quota_v2);
}
