/* A nameless file to swap to, which stays out of the page cache and out of forked children. Every read is
 * verified against what was written. */
#ifndef RUNTIME_DEVICES_SWAP_FILE_H
#define RUNTIME_DEVICES_SWAP_FILE_H

#include "runtime/devices/io_workers.h"
#include "runtime/devices/swap_folder.h"

typedef struct swap_file swap_file;

/* These take 8 MiB: one for each block of a file of 4 GiB, or for each 256 KiB of one of 256 GiB. */
enum { USUAL_CHECKSUM_COUNT = 1 << 20 };

typedef struct {
    /* Use direct I/O, if the file system has that. Otherwise pages are written through, and dropped from the
     * page cache as they pass. */
    bool direct;
    int64_t most_checksums;
} swap_file_options;

trainrt_status swap_file_create(const char *folder, swap_file_options options, swap_file **file,
                                trainrt_error *error);
void swap_file_destroy(swap_file *file);

/* Reserves the disk's blocks, so that it cannot fill in mid-step. */
trainrt_status swap_file_resize(swap_file *file, int64_t bytes, trainrt_error *error);

/* Any range. A read and a write of different bytes may be under way at once. Bytes that have never been
 * written are zeros. */
trainrt_status swap_file_write(swap_file *file, int64_t at, const void *data, int64_t bytes,
                               trainrt_error *error);
trainrt_status swap_file_read(swap_file *file, int64_t at, void *data, int64_t bytes, trainrt_error *error);

/* The processor time that writes, or reads, have taken on threads other than their callers'. `file` may be
 * NULL. */
double swap_file_helper_seconds(const swap_file *file, bool writing);

#endif
