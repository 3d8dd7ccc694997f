/* Spreads the chunks of one transfer over the caller's thread and a helper, so that the disk is kept busy
 * with one chunk while another is hashed or copied. */
#ifndef RUNTIME_DEVICES_IO_WORKERS_H
#define RUNTIME_DEVICES_IO_WORKERS_H

#include "base/size.h"

/* Direct I/O takes addresses, offsets and lengths in whole blocks. No common disk has larger ones. */
enum { DISK_BLOCK_BYTES = 4096 };

#define IO_CHUNK_BYTES (2 * MIB)
/* Holds the blocks of a chunk that starts anywhere. */
#define IO_BUFFER_BYTES (IO_CHUNK_BYTES + DISK_BLOCK_BYTES)

/* `buffer` is the calling thread's own, and starts at a block. `error` is not NULL. */
typedef trainrt_status io_chunk_function(const void *transfer, int64_t chunk, char *buffer,
                                         trainrt_error *error);

typedef struct io_workers io_workers;

trainrt_status io_workers_create(io_workers **made, trainrt_error *error);
void io_workers_destroy(io_workers *self);

/* Does the chunks from `first` to before `end`, and returns when none is under way. After a failure no more
 * start. Callers on several threads take turns. */
trainrt_status io_workers_run(io_workers *self, io_chunk_function *do_chunk, const void *transfer,
                              int64_t first, int64_t end, trainrt_error *error);

/* The processor time that the helper has spent on chunks so far. */
double io_workers_helper_seconds(io_workers *self);

#endif
