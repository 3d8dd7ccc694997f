/* A nameless file to swap to, which stays out of the page cache and out of forked children. */
#ifndef RUNTIME_DEVICES_SWAP_FILE_H
#define RUNTIME_DEVICES_SWAP_FILE_H

#include <stdbool.h>
#include <sys/vfs.h>

#include "trainrt.h"

/* Direct I/O takes addresses, offsets and lengths in whole blocks. No common disk has larger ones. */
enum { SWAP_BLOCK_BYTES = 4096 };

typedef struct {
    int64_t free_bytes;
    bool in_ram;
} swap_folder_facts;

swap_folder_facts swap_folder_facts_of(const struct statfs *system);
/* TRAINRT_INVALID if it is not a folder that can be written. */
trainrt_status swap_folder_inspect(const char *folder, swap_folder_facts *facts, trainrt_error *error);

typedef struct swap_file swap_file;

/* With `direct` it uses direct I/O, if the file system has that. Otherwise pages are written through, and
 * dropped from the page cache as they pass. */
trainrt_status swap_file_create(const char *folder, bool direct, swap_file **file, trainrt_error *error);
void swap_file_destroy(swap_file *file);

/* Reserves the disk's blocks, so that it cannot fill in mid-step. */
trainrt_status swap_file_resize(swap_file *file, int64_t bytes, trainrt_error *error);

/* Any range. Several threads may move whole, aligned blocks at once; other ranges share one buffer. */
trainrt_status swap_file_write(swap_file *file, int64_t at, const void *data, int64_t bytes,
                               trainrt_error *error);
trainrt_status swap_file_read(swap_file *file, int64_t at, void *data, int64_t bytes, trainrt_error *error);

#endif
