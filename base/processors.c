/* Combines the affinity mask, OpenMP's settings, the topology and the quota. */
#include "base/processors.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "base/cgroup.h"
#include "base/kernel_file.h"
#include "base/path.h"
#include "base/size.h"

typedef struct {
    bool binds;
    cpu_set_t places;      /* all of them together */
    cpu_set_t team_places; /* those in which a team runs */
    int32_t least_threads; /* that a team needs to reach every core in those */
    int32_t most_threads;
} openmp_settings;

#ifdef _OPENMP

static void add_place(int place, cpu_set_t *processors)
{
    int ids[CPU_SETSIZE];
    int count = omp_get_place_num_procs(place);
    if (count <= CPU_SETSIZE) {
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < count; i++) {
            CPU_SET((size_t)ids[i], processors);
        }
    }
}

static openmp_settings ask_openmp(void)
{
    const int bind_to_primary = 2; /* whose name differs between versions of OpenMP */
    omp_proc_bind_t policy = omp_get_proc_bind();
    int place_count = policy != omp_proc_bind_false ? omp_get_num_places() : 0;
    int team_place_count = (int)policy == bind_to_primary && place_count > 0 ? 1 : place_count;
    openmp_settings found = {.most_threads = omp_get_thread_limit()};
    for (int place = 0; place < place_count; place++) {
        add_place(place, &found.places);
        if (place < team_place_count) {
            add_place(place, &found.team_places);
        }
    }
    found.binds = CPU_COUNT(&found.team_places) > 0;
    /* Unless it is spread, a team fills the places in order, and the siblings of a core are neighbours. */
    if (policy != omp_proc_bind_spread) {
        found.least_threads = (int32_t)size_min(team_place_count, CPU_COUNT(&found.team_places));
    }
    return found;
}

#else

static openmp_settings ask_openmp(void)
{
    return (openmp_settings){.most_threads = MOST_THREADS};
}

#endif

void processors_unpin(pthread_t thread)
{
    openmp_settings openmp = ask_openmp();
    if (openmp.binds) {
        pthread_setaffinity_np(thread, sizeof openmp.places, &openmp.places);
    }
}

int32_t processors_count_cores(const char *root, const cpu_set_t *processors)
{
    cpu_set_t cores; /* each by the first in the list of its siblings */
    CPU_ZERO(&cores);
    for (size_t processor = 0; processor < CPU_SETSIZE; processor++) {
        if (CPU_ISSET(processor, processors)) {
            char folder[64];
            snprintf(folder, sizeof folder, "sys/devices/system/cpu/cpu%zu/topology", processor);
            int64_t first = kernel_file_number(path_join(root, folder).text, "thread_siblings_list", "");
            CPU_SET(first >= 0 ? (size_t)first : processor, &cores);
        }
    }
    return CPU_COUNT(&cores);
}

static int64_t count_usable_cores(const openmp_settings *openmp)
{
    if (openmp->binds) {
        return size_max(processors_count_cores("", &openmp->team_places), openmp->least_threads);
    }
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? processors_count_cores("", &allowed)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);
}

int32_t processors_thread_count(void)
{
    openmp_settings openmp = ask_openmp();
    const char *setting =
        getenv("OMP_NUM_THREADS"); /* a list, whose first number is for the outermost team */
    int64_t threads = setting != NULL ? strtol(setting, NULL, 10) : 0;
    if (threads <= 0) {
        threads = size_min(count_usable_cores(&openmp), cgroup_quota_processors(""));
    }
    return (int32_t)size_max(size_min(threads, size_min(openmp.most_threads, MOST_THREADS)), 1);
}

int32_t processors_usable_count(void)
{
    openmp_settings openmp = ask_openmp();
    cpu_set_t allowed = openmp.places;
    bool is_known = openmp.binds || sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    int64_t count = is_known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int32_t)size_min(count, cgroup_quota_processors(""));
}
