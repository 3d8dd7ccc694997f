/* Swapping to a file by direct I/O, or through a page cache that is emptied as it goes. */
#include "runtime/devices/swap_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/devices/checksums.h"

struct swap_file {
    char *folder;
    nameless_file opened;
    bool direct;
    int64_t bytes;
    checksum_table checksums;
    int64_t most_checksums;
    io_workers *readers;
    io_workers *writers;
    pthread_mutex_t
        shared_granules; /* held while a granule is used in part, since a neighbour has the rest */
};

/* Some file systems take the flag and refuse the transfer, so try one. */
static bool turn_on_direct_io(int descriptor)
{
    int flags = fcntl(descriptor, F_GETFL);
    if (flags < 0 || fcntl(descriptor, F_SETFL, flags | O_DIRECT) != 0) {
        return false;
    }
    _Alignas(DISK_BLOCK_BYTES) char zeros[DISK_BLOCK_BYTES] = {0};
    if (file_write_at(descriptor, zeros, sizeof zeros, 0) == EINVAL) {
        fcntl(descriptor, F_SETFL, flags);
        return false;
    }
    return true;
}

static trainrt_status set_up(swap_file *file, const char *folder, bool direct, trainrt_error *error)
{
    TRY(swap_folder_open_file(folder, &file->opened, error));
    file->folder = text_duplicate(folder);
    if (file->folder == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    file->direct = direct && turn_on_direct_io(file->opened.descriptor);
    if (!file->direct) {
        /* Reading ahead would cache pages that nobody drops. */
        posix_fadvise(file->opened.descriptor, 0, 0, POSIX_FADV_RANDOM);
    }
    TRY(io_workers_create(&file->readers, error));
    return io_workers_create(&file->writers, error);
}

trainrt_status swap_file_create(const char *folder, swap_file_options options, swap_file **file,
                                trainrt_error *error)
{
    swap_file *made = NEW(swap_file);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    pthread_mutex_init(&made->shared_granules, NULL);
    made->most_checksums = options.most_checksums;
    trainrt_status status = set_up(made, folder, options.direct, error);
    if (status != TRAINRT_OK) {
        swap_file_destroy(made);
        return status;
    }
    *file = made;
    return TRAINRT_OK;
}

void swap_file_destroy(swap_file *file)
{
    if (file == NULL) {
        return;
    }
    io_workers_destroy(file->readers);
    io_workers_destroy(file->writers);
    swap_folder_close_file(&file->opened);
    pthread_mutex_destroy(&file->shared_granules);
    memory_free(file->checksums.sums);
    memory_free(file->folder);
    memory_free(file);
}

/* ---- Resizing ---- */

/* Returns 0 or an errno value. */
static int set_length(const swap_file *file, int64_t bytes)
{
    /* Passing this limit would raise a signal that ends the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes > limit.rlim_cur) {
        return EFBIG;
    }
    if (bytes > file->bytes) {
        int result;
        do {
            result = fallocate(file->opened.descriptor, 0, 0, bytes);
        } while (result != 0 && errno == EINTR);
        if (result == 0 || errno != EOPNOTSUPP) {
            return result == 0 ? 0 : errno;
        }
    }
    return ftruncate(file->opened.descriptor, bytes) == 0 ? 0 : errno;
}

/* Bytes that are cut off must leave the checksum of the granule that stays in part. */
static trainrt_status clear_cut_granule(swap_file *file, int64_t new_bytes, trainrt_error *error)
{
    int64_t bytes =
        size_min(size_round_up(new_bytes, file->checksums.granule_bytes), file->bytes) - new_bytes;
    char *zeros = NEW_ARRAY(char, bytes);
    trainrt_status status =
        zeros != NULL ? swap_file_write(file, new_bytes, zeros, bytes, error) : FAIL_OUT_OF_MEMORY(error);
    memory_free(zeros);
    return status;
}

trainrt_status swap_file_resize(swap_file *file, int64_t bytes, trainrt_error *error)
{
    bytes = size_round_up(bytes, DISK_BLOCK_BYTES);
    if (bytes < file->bytes) {
        TRY(clear_cut_granule(file, bytes, error));
    }
    checksum_table resized;
    if (!checksums_resize(&file->checksums, bytes, file->most_checksums, &resized)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    int cause = set_length(file, bytes);
    if (cause != 0) {
        set_length(file, file->bytes); /* gives back what a failed attempt took */
        memory_free(resized.sums);
        return FAIL(error, TRAINRT_IO_ERROR,
                    "cannot reserve %s for swapping in %s: %s; free some space or choose another swap folder",
                    size_format(bytes).text, file->folder, strerror(cause));
    }
    memory_free(file->checksums.sums);
    file->checksums = resized;
    file->bytes = bytes;
    return TRAINRT_OK;
}

/* ---- Whole granules, from and to memory that starts at a block ---- */

static trainrt_status fail_to(const char *action, const swap_file *file, int cause, trainrt_error *error)
{
    return FAIL(error, TRAINRT_IO_ERROR, "cannot %s the swap file in %s: %s", action, file->folder,
                strerror(cause));
}

/* The whole file, since the cache keeps a large page that a range covers only in part. */
static void drop_cached_pages(const swap_file *file)
{
    if (!file->direct) {
        posix_fadvise(file->opened.descriptor, 0, 0, POSIX_FADV_DONTNEED);
    }
}

static trainrt_status read_granules(const swap_file *file, int64_t begin, int64_t end, char *data,
                                    trainrt_error *error)
{
    int cause = file_read_at(file->opened.descriptor, data, end - begin, begin);
    if (cause != 0) {
        return fail_to("read", file, cause, error);
    }
    drop_cached_pages(file);
    int64_t mismatch = checksums_first_mismatch(&file->checksums, begin, end, data);
    if (mismatch < end) {
        return FAIL(error, TRAINRT_IO_ERROR,
                    "the swap file in %s is corrupt at offset %" PRId64
                    ": its disk or the memory is faulty; choose another swap folder and resume",
                    file->folder, mismatch);
    }
    return TRAINRT_OK;
}

/* Dirty pages cannot be dropped, so without direct I/O they are written through first. */
static trainrt_status write_blocks(const swap_file *file, int64_t begin, int64_t end, const char *data,
                                   trainrt_error *error)
{
    const unsigned write_through =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    int descriptor = file->opened.descriptor;
    int cause = file_write_at(descriptor, data, end - begin, begin);
    if (cause == 0 && !file->direct && sync_file_range(descriptor, begin, end - begin, write_through) != 0 &&
        fdatasync(descriptor) != 0) {
        cause = errno;
    }
    drop_cached_pages(file);
    return cause == 0 ? TRAINRT_OK : fail_to("write", file, cause, error);
}

/* ---- Any range ---- */

typedef struct {
    swap_file *file;
    bool writing;
    int64_t at;
    int64_t bytes;
    char *data;
} transfer;

/* The part of a transfer that lies in one chunk of the file, and the edges of the granules round it. */
typedef struct {
    int64_t begin;
    int64_t end;
    char *data;
    int64_t outer_begin;
    int64_t outer_end;
} chunk_range;

/* `granules` is the chunk's own data, or else a buffer. */
static trainrt_status read_chunk(const swap_file *file, chunk_range range, char *granules,
                                 trainrt_error *error)
{
    TRY(read_granules(file, range.outer_begin, range.outer_end, granules, error));
    if (granules != range.data) {
        memcpy(range.data, granules + (range.begin - range.outer_begin), (size_t)(range.end - range.begin));
    }
    return TRAINRT_OK;
}

/* A granule that is written in part is read and verified first, or its new checksum would vouch for damage to
 * the rest. */
static trainrt_status write_chunk(const swap_file *file, chunk_range range, char *granules,
                                  trainrt_error *error)
{
    int64_t granule_bytes = file->checksums.granule_bytes;
    int64_t head_end = size_min(size_round_up(range.begin, granule_bytes), range.outer_end);
    int64_t tail_begin = range.end / granule_bytes * granule_bytes;
    if (range.begin > range.outer_begin) {
        TRY(read_granules(file, range.outer_begin, head_end, granules, error));
    }
    if (range.end < range.outer_end && tail_begin >= head_end) {
        TRY(read_granules(file, tail_begin, range.outer_end, granules + (tail_begin - range.outer_begin),
                          error));
    }
    if (granules != range.data) {
        memcpy(granules + (range.begin - range.outer_begin), range.data, (size_t)(range.end - range.begin));
    }
    int64_t first_block = range.begin / DISK_BLOCK_BYTES * DISK_BLOCK_BYTES;
    TRY(write_blocks(file, first_block, size_round_up(range.end, DISK_BLOCK_BYTES),
                     granules + (first_block - range.outer_begin), error));
    checksums_record(&file->checksums, range.outer_begin, range.outer_end, granules);
    return TRAINRT_OK;
}

static trainrt_status move_chunk(const void *argument, int64_t chunk, char *buffer, trainrt_error *error)
{
    const transfer *whole = argument;
    swap_file *file = whole->file;
    int64_t granule_bytes = file->checksums.granule_bytes;
    int64_t begin = size_max(chunk * IO_CHUNK_BYTES, whole->at);
    int64_t end = size_min((chunk + 1) * IO_CHUNK_BYTES, whole->at + whole->bytes);
    chunk_range range = {.begin = begin,
                         .end = end,
                         .data = whole->data + (begin - whole->at),
                         .outer_begin = begin / granule_bytes * granule_bytes,
                         .outer_end = size_min(size_round_up(end, granule_bytes), file->bytes)};
    bool shares = begin > range.outer_begin || end < range.outer_end;
    char *granules = !shares && (uintptr_t)range.data % DISK_BLOCK_BYTES == 0 ? range.data : buffer;
    if (shares) {
        pthread_mutex_lock(&file->shared_granules);
    }
    trainrt_status status =
        whole->writing ? write_chunk(file, range, granules, error) : read_chunk(file, range, granules, error);
    if (shares) {
        pthread_mutex_unlock(&file->shared_granules);
    }
    return status;
}

static trainrt_status move(transfer whole, trainrt_error *error)
{
    if (whole.bytes == 0) {
        return TRAINRT_OK;
    }
    if (whole.at + whole.bytes > whole.file->bytes) {
        return fail_to(whole.writing ? "write" : "read", whole.file, ERANGE, error);
    }
    return io_workers_run(whole.writing ? whole.file->writers : whole.file->readers, move_chunk, &whole,
                          whole.at / IO_CHUNK_BYTES, size_divide_up(whole.at + whole.bytes, IO_CHUNK_BYTES),
                          error);
}

trainrt_status swap_file_write(swap_file *file, int64_t at, const void *data, int64_t bytes,
                               trainrt_error *error)
{
    return move((transfer){file, true, at, bytes, (char *)data}, error);
}

trainrt_status swap_file_read(swap_file *file, int64_t at, void *data, int64_t bytes, trainrt_error *error)
{
    return move((transfer){file, false, at, bytes, data}, error);
}

double swap_file_helper_seconds(const swap_file *file, bool writing)
{
    return file != NULL ? io_workers_helper_seconds(writing ? file->writers : file->readers) : 0;
}
