/* By default an OpenMP thread spins for milliseconds at each barrier. When another program wants a core too,
 * it spins away the time that the thread it waits for needs, and a step takes several times as long. libgomp
 * reads its settings from the environment as it is loaded, before main, and has no function to change
 * them later. So the program starts itself again with other settings. */
#include "cli/spinning.h"

#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* About 0.1 ms: longer than the gap between two ops, and much shorter than a time slice. */
#define SPINS "3000"

void spinning_shorten(char *const *arguments)
{
    /* When the dynamic loader is run by name, /proc/self/exe is the loader. */
    bool is_run_by_loader = getauxval(AT_BASE) == 0;
    char own_path[PATH_MAX];
    if (getenv("GOMP_SPINCOUNT") || getenv("OMP_WAIT_POLICY") || is_run_by_loader || !arguments[0]) {
        return;
    }
    if (realpath("/proc/self/exe", own_path) && setenv("GOMP_SPINCOUNT", SPINS, 0) == 0) {
        execv(own_path, arguments);
    }
}
