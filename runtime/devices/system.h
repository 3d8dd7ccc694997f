/* What the operating system lets this process have. */
#ifndef RUNTIME_DEVICES_SYSTEM_H
#define RUNTIME_DEVICES_SYSTEM_H

#include "trainrt.h"

/* Memory that can be taken without paging or being killed: the least of what the machine has available, what
 * the process's control groups leave and what its address-space limit leaves. */
int64_t system_free_bytes(void);

/* The same for the control groups alone, from a file in the form of /proc/self/cgroup and the folder where
 * they are mounted. TRAINRT_UNLIMITED if they set no limit. */
int64_t system_cgroup_free_bytes(const char *membership_path, const char *mount_folder);

/* The cores that the process may run on, within its container's quota. */
int32_t system_core_count(void);

/* Zeroed pages, which take up memory once they are touched. */
trainrt_status system_map(int64_t bytes, char **pages, trainrt_error *error);
void system_unmap(char *pages, int64_t bytes);

#endif
