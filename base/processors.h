/* Which processors this process may use, and how many threads they deserve.
 *
 * With OMP_PROC_BIND, OMP_PLACES or GOMP_CPU_AFFINITY, OpenMP pins the first thread to one place as it is
 * loaded. That thread's affinity then says little about the process, and whatever it starts inherits it. */
#ifndef BASE_PROCESSORS_H
#define BASE_PROCESSORS_H

#include <pthread.h>
#include <sched.h>
#include <stdint.h>

/* The most threads that compute together. */
enum { MOST_THREADS = 1024 };

/* If OpenMP binds its threads, lets this thread run in all of OpenMP's places. */
void processors_unpin(pthread_t thread);

/* OMP_NUM_THREADS if it is set. Otherwise one for each core that the process may use, within its control
 * group's quota. At least 1. */
int32_t processors_thread_count(void);

/* How many threads of the process can run at once: its hardware threads, within its quota. */
int32_t processors_usable_count(void);

/* Counts the hardware threads of one core once. `root` is put before /sys, as in cgroup.h. */
int32_t processors_count_cores(const char *root, const cpu_set_t *processors);

#endif
