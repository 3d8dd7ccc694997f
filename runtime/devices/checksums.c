/* Sums XXH3 hashes of blocks. */
#include "runtime/devices/checksums.h"

#include <xxhash.h>

#include "base/memory.h"

bool checksums_resize(const checksum_table *old, int64_t file_bytes, int64_t most_sums,
                      checksum_table *resized)
{
    static const char zeros[DISK_BLOCK_BYTES];
    int64_t granule_bytes = size_max(old->granule_bytes, DISK_BLOCK_BYTES);
    while (file_bytes / granule_bytes > most_sums && granule_bytes < IO_CHUNK_BYTES) {
        granule_bytes *= 2;
    }
    int64_t count = size_divide_up(file_bytes, granule_bytes);
    *resized =
        (checksum_table){NEW_ARRAY(uint64_t, count), count, granule_bytes, XXH3_64bits(zeros, sizeof zeros)};
    for (int64_t i = 0; resized->sums != NULL && i < old->count && i * old->granule_bytes < file_bytes; i++) {
        resized->sums[i * old->granule_bytes / granule_bytes] += old->sums[i];
    }
    return resized->sums != NULL;
}

/* Each block's hash is multiplied by an odd number of its own. That loses no bit of the hash, and makes
 * blocks that have changed places show. */
static uint64_t sum_granule(const checksum_table *table, int64_t at, int64_t end, const char *data)
{
    uint64_t sum = 0;
    for (int64_t done = 0; done < size_min(table->granule_bytes, end - at); done += DISK_BLOCK_BYTES) {
        uint64_t block = (uint64_t)((at + done) / DISK_BLOCK_BYTES);
        sum += (XXH3_64bits(data + done, DISK_BLOCK_BYTES) - table->zero_hash) * (2 * block + 1);
    }
    return sum;
}

void checksums_record(const checksum_table *table, int64_t begin, int64_t end, const char *data)
{
    for (int64_t at = begin; at < end; at += table->granule_bytes) {
        table->sums[at / table->granule_bytes] = sum_granule(table, at, end, data + (at - begin));
    }
}

int64_t checksums_first_mismatch(const checksum_table *table, int64_t begin, int64_t end, const char *data)
{
    for (int64_t at = begin; at < end; at += table->granule_bytes) {
        if (table->sums[at / table->granule_bytes] != sum_granule(table, at, end, data + (at - begin))) {
            return at;
        }
    }
    return end;
}
