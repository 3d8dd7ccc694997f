/* The folder that a device swaps to, and the nameless files in it. */
#ifndef RUNTIME_DEVICES_SWAP_FOLDER_H
#define RUNTIME_DEVICES_SWAP_FOLDER_H

#include <stdbool.h>
#include <sys/queue.h>
#include <sys/vfs.h>

#include "trainrt.h"

typedef struct {
    int64_t free_bytes;
    bool in_ram;
} swap_folder_facts;

swap_folder_facts swap_folder_facts_of(const struct statfs *system);
/* TRAINRT_INVALID if it is not a folder that can be written. */
trainrt_status swap_folder_inspect(const char *folder, swap_folder_facts *facts, trainrt_error *error);

/* An open file that no forked child inherits. It must not move while it is open. */
typedef struct nameless_file {
    int descriptor; /* -1 if it is not open */
    LIST_ENTRY(nameless_file) neighbours;
} nameless_file;

trainrt_status swap_folder_open_file(const char *folder, nameless_file *file, trainrt_error *error);
void swap_folder_close_file(nameless_file *file);

#endif
