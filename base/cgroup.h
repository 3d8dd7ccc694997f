/* The limits that Linux's control groups set, in version 1 or 2. A group is bound by its ancestors too.
 *
 * `root` is put before /proc and /sys. It is "" for this system, and a folder of mocks in a test. */
#ifndef BASE_CGROUP_H
#define BASE_CGROUP_H

#include <stdint.h>

/* What this process can still take, with clean cached files counted as free. INT64_MAX without a limit. */
int64_t cgroup_free_bytes(const char *root);
/* The CPU quota in whole processors, rounded up. INT64_MAX without one. */
int64_t cgroup_quota_processors(const char *root);

#endif
