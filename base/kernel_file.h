/* Numbers in the small text files of /proc and /sys. */
#ifndef BASE_KERNEL_FILE_H
#define BASE_KERNEL_FILE_H

#include <stdint.h>

/* The number after `key` on the first line that starts with it, or -1. The key may be empty. */
int64_t kernel_file_number(const char *folder, const char *name, const char *key);

#endif
