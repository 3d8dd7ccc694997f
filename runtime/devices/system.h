/* What the operating system lets this process have. */
#ifndef RUNTIME_DEVICES_SYSTEM_H
#define RUNTIME_DEVICES_SYSTEM_H

#include "trainrt.h"

/* RAM that can be taken without paging or being killed: the lesser of what the machine has available and what
 * the process's control groups leave. */
int64_t system_free_ram_bytes(void);
/* As much of that as the process's address-space limit lets it map. */
int64_t system_free_bytes(void);
/* How much of so many free bytes no tier may take. */
int64_t system_headroom_bytes(int64_t free_bytes);

/* Zeroed pages, which take up memory once they are touched. A forked child does not get them. */
trainrt_status system_map(int64_t bytes, char **pages, trainrt_error *error);
void system_unmap(char *pages, int64_t bytes);

#endif
