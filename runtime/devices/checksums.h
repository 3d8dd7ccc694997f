/* Checksums of a file's contents, in a table that stays small however large the file is.
 *
 * The file is divided into granules of one or more blocks. A granule's checksum is a sum over its blocks, so
 * granules can be merged as the file grows, without reading it. Zeros have the checksum 0, so a new part of
 * the file needs no hashing either. */
#ifndef RUNTIME_DEVICES_CHECKSUMS_H
#define RUNTIME_DEVICES_CHECKSUMS_H

#include "runtime/devices/io_workers.h"

/* All zero is the table of an empty file. Its owner frees `sums`. */
typedef struct {
    uint64_t *sums;
    int64_t count;
    int64_t granule_bytes; /* a power of two, from DISK_BLOCK_BYTES to IO_CHUNK_BYTES */
    uint64_t zero_hash;    /* of a block */
} checksum_table;

/* Makes a new table for the file once it is `file_bytes` long. What is cut off the last granule must be
 * zeros. Granules are doubled until there are at most `most_sums`, and never shrink. False if memory is
 * short. */
bool checksums_resize(const checksum_table *old, int64_t file_bytes, int64_t most_sums,
                      checksum_table *resized);

/* `data` is the file's contents from `begin` to before `end`, each the edge of a granule or of the file.
 * Threads may use different granules at once. */
void checksums_record(const checksum_table *table, int64_t begin, int64_t end, const char *data);
/* The offset of the first granule that differs from what was recorded, or `end`. */
int64_t checksums_first_mismatch(const checksum_table *table, int64_t begin, int64_t end, const char *data);

#endif
