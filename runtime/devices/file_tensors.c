/* Direct I/O reads whole blocks, but an extent starts anywhere. So the blocks round each chunk are read, and
 * the chunk is then moved to its place and hashed a piece at a time, while that piece is in the processor's
 * cache. */
#include "runtime/devices/file_tensors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/devices/io_workers.h"

/* An extent has a hash for each piece of this size, counted from its start. */
#define PIECE_BYTES (256 * KIB)
_Static_assert(IO_CHUNK_BYTES % PIECE_BYTES == 0, "no piece lies in two chunks");

typedef struct {
    char *path;
    int descriptor;
    bool direct;
    struct stat status; /* when it was added */
} source_file;

typedef struct {
    int64_t at;
    int64_t bytes;
    int64_t offset;
    int32_t file;
    uint64_t *hashes; /* 0 for a piece that has not been read yet */
} stored_extent;

typedef struct {
    stored_extent *extents; /* NULL for a tensor that is not in the set */
    int32_t count;
} stored_tensor;

struct file_tensors {
    source_file *files;
    int32_t file_count;
    int32_t file_capacity;
    stored_tensor *tensors; /* by index in the trace */
    int32_t tensor_capacity;
    io_workers *workers;
};

static trainrt_status fail_to_read(const char *path, int cause, trainrt_error *error)
{
    return FAIL(error, TRAINRT_IO_ERROR, "cannot read the weights in %s: %s", path, strerror(cause));
}

/* Fills `first` and then `second`, up to at least `needed` bytes: the last block may pass the end of the
 * file. Returns 0 or an errno value. */
static int read_blocks(int descriptor, struct iovec first, struct iovec second, int64_t needed,
                       int64_t offset)
{
    struct iovec parts[] = {first, second};
    for (int64_t done = 0; done < needed;) {
        ssize_t moved = preadv(descriptor, parts, COUNT_OF(parts), offset + done);
        if (moved == 0 || (moved < 0 && errno != EINTR)) {
            return moved == 0 ? ENODATA : errno;
        }
        for (size_t i = 0; i < COUNT_OF(parts) && moved > 0; i++) {
            int64_t filled = size_min(moved, (int64_t)parts[i].iov_len);
            parts[i] = (struct iovec){(char *)parts[i].iov_base + filled, parts[i].iov_len - (size_t)filled};
            moved -= filled;
            done += filled;
        }
    }
    return 0;
}

/* ---- Adding ---- */

/* A duplicate would share its flags with the caller's descriptor, so the file is opened again. Some file
 * systems take the flag and refuse the transfer, so one is tried. Returns -1 if there is no direct I/O. */
static int open_direct(int theirs)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", theirs);
    int descriptor = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    _Alignas(DISK_BLOCK_BYTES) char block[DISK_BLOCK_BYTES];
    if (descriptor >= 0 && file_read_at(descriptor, block, sizeof block, 0) == EINVAL) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

static trainrt_status find_file(file_tensors *set, const file_extent *extent, int32_t *index,
                                trainrt_error *error)
{
    source_file file = {0};
    if (fstat(extent->descriptor, &file.status) != 0) {
        return fail_to_read(extent->path, errno, error);
    }
    for (*index = 0; *index < set->file_count; ++*index) {
        const struct stat *known = &set->files[*index].status;
        if (known->st_dev == file.status.st_dev && known->st_ino == file.status.st_ino) {
            return TRAINRT_OK;
        }
    }
    if (!RESERVE(set->files, set->file_capacity, set->file_count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    file.descriptor = open_direct(extent->descriptor);
    file.direct = file.descriptor >= 0;
    if (!file.direct) {
        file.descriptor = fcntl(extent->descriptor, F_DUPFD_CLOEXEC, 0);
    }
    if (file.descriptor < 0) {
        return fail_to_read(extent->path, errno, error);
    }
    file.path = text_duplicate(extent->path);
    if (file.path == NULL) {
        close(file.descriptor);
        return FAIL_OUT_OF_MEMORY(error);
    }
    set->files[set->file_count++] = file;
    return TRAINRT_OK;
}

/* `least_at` is where the extent before it ends. */
static trainrt_status store_extent(file_tensors *set, const file_extent *given, int64_t least_at,
                                   stored_extent *stored, trainrt_error *error)
{
    if (given->at < least_at || given->bytes < 0 || given->offset < 0 ||
        given->bytes > LARGEST_FILE_TENSOR_BYTES - given->at) {
        return FAIL(error, TRAINRT_INVALID, "the parts of a tensor in %s overlap or are out of range",
                    given->path);
    }
    *stored = (stored_extent){.at = given->at, .bytes = given->bytes, .offset = given->offset};
    TRY(find_file(set, given, &stored->file, error));
    if (given->bytes > set->files[stored->file].status.st_size - given->offset) {
        return FAIL(error, TRAINRT_INVALID, "%s is cut short: a tensor lies beyond its end", given->path);
    }
    stored->hashes = NEW_ARRAY(uint64_t, size_divide_up(given->bytes, PIECE_BYTES));
    return stored->hashes != NULL ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static void release_tensor(stored_tensor *tensor)
{
    for (int32_t i = 0; i < tensor->count; i++) {
        memory_free(tensor->extents[i].hashes);
    }
    memory_free(tensor->extents);
    *tensor = (stored_tensor){0};
}

trainrt_status file_tensors_add(file_tensors **set, int32_t tensor, const file_extent *extents, int32_t count,
                                trainrt_error *error)
{
    *set = *set != NULL ? *set : NEW(file_tensors);
    file_tensors *self = *set;
    if (self == NULL || !RESERVE(self->tensors, self->tensor_capacity, tensor + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (self->workers == NULL) {
        TRY(io_workers_create(&self->workers, error));
    }
    stored_tensor *added = &self->tensors[tensor];
    release_tensor(added);
    added->extents = NEW_ARRAY(stored_extent, count);
    trainrt_status status = added->extents != NULL ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
    for (int32_t i = 0; i < count && status == TRAINRT_OK; i++) {
        int64_t least_at = i > 0 ? extents[i - 1].at + extents[i - 1].bytes : 0;
        status = store_extent(self, &extents[i], least_at, &added->extents[added->count++], error);
    }
    if (status != TRAINRT_OK) {
        release_tensor(added);
    }
    return status;
}

void file_tensors_destroy(file_tensors *set)
{
    if (set == NULL) {
        return;
    }
    io_workers_destroy(set->workers);
    for (int32_t i = 0; i < set->tensor_capacity; i++) {
        release_tensor(&set->tensors[i]);
    }
    for (int32_t i = 0; i < set->file_count; i++) {
        close(set->files[i].descriptor);
        memory_free(set->files[i].path);
    }
    memory_free(set->tensors);
    memory_free(set->files);
    memory_free(set);
}

/* ---- Reading ---- */

static trainrt_status check_file(const source_file *file, trainrt_error *error)
{
    struct stat now;
    if (fstat(file->descriptor, &now) != 0) {
        return fail_to_read(file->path, errno, error);
    }
    const struct stat *then = &file->status;
    if (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != then->st_mtim.tv_nsec) {
        return FAIL(error, TRAINRT_IO_ERROR,
                    "%s %s during the run, which reads its weights in place; restore the file and resume",
                    file->path, now.st_size < then->st_size ? "was cut short" : "changed");
    }
    return TRAINRT_OK;
}

trainrt_status file_tensors_check(const file_tensors *set, trainrt_error *error)
{
    for (int32_t i = 0; set != NULL && i < set->file_count; i++) {
        TRY(check_file(&set->files[i], error));
    }
    return TRAINRT_OK;
}

/* The bytes of an extent from `begin` to before `end`, which go to `data`. */
typedef struct {
    const source_file *file;
    const stored_extent *extent;
    int64_t begin;
    int64_t end;
    char *data;
} extent_read;

/* `start` is the piece's offset in the extent. */
static trainrt_status verify_piece(const extent_read *read, int64_t start, const char *piece, int64_t bytes,
                                   trainrt_error *error)
{
    uint64_t *known = &read->extent->hashes[start / PIECE_BYTES];
    uint64_t hash = XXH3_64bits(piece, (size_t)bytes) | 1;
    if (*known != 0 && *known != hash) {
        return FAIL(error, TRAINRT_IO_ERROR,
                    "the %s at offset %" PRId64 " of %s are not what they were earlier in the run: the file "
                    "changed, or its disk or the memory is faulty",
                    size_format(bytes).text, read->extent->offset + start, read->file->path);
    }
    *known = hash;
    return TRAINRT_OK;
}

/* Whole pieces of an extent, and the bytes of their first block that come before them. */
typedef struct {
    int64_t begin;
    int64_t end;
    int64_t skip;
} piece_range;

/* Reads the blocks round the pieces: the first `first_bytes` to `first`, and the rest to `buffer`. */
static trainrt_status fetch(const extent_read *read, piece_range range, char *first, int64_t first_bytes,
                            char *buffer, trainrt_error *error)
{
    int64_t offset = read->extent->offset + range.begin - range.skip;
    int64_t needed = range.skip + range.end - range.begin;
    int64_t rest_bytes = size_round_up(needed, DISK_BLOCK_BYTES) - first_bytes;
    int cause = read_blocks(read->file->descriptor, (struct iovec){first, (size_t)first_bytes},
                            (struct iovec){buffer, (size_t)rest_bytes}, needed, offset);
    if (!read->file->direct) {
        /* From the file's start, since the cache keeps a large page that a range covers only in part. */
        posix_fadvise(read->file->descriptor, 0, offset + IO_BUFFER_BYTES, POSIX_FADV_DONTNEED);
    }
    return cause == 0 ? TRAINRT_OK : fail_to_read(read->file->path, cause, error);
}

static trainrt_status read_through_buffer(const extent_read *read, piece_range range, char *buffer,
                                          trainrt_error *error)
{
    TRY(fetch(read, range, buffer, 0, buffer, error));
    for (int64_t start = range.begin; start < range.end; start += PIECE_BYTES) {
        const char *piece = buffer + range.skip + (start - range.begin);
        int64_t bytes = size_min(PIECE_BYTES, range.end - start);
        TRY(verify_piece(read, start, piece, bytes, error));
        int64_t begin = size_max(start, read->begin);
        int64_t end = size_min(start + bytes, read->end);
        memcpy(read->data + (begin - read->begin), piece + (begin - start), (size_t)(end - begin));
    }
    return TRAINRT_OK;
}

/* As many blocks as fit go straight to the destination, where the bytes then move down into place. That
 * passes over the memory once where a copy from the buffer would twice. */
static trainrt_status read_and_shift(const extent_read *read, piece_range range, char *buffer,
                                     trainrt_error *error)
{
    char *data = read->data + (range.begin - read->begin);
    int64_t total_bytes = range.end - range.begin;
    int64_t lead = size_min((int64_t)(-(uintptr_t)data % DISK_BLOCK_BYTES), total_bytes);
    int64_t direct_bytes = (total_bytes - lead) / DISK_BLOCK_BYTES * DISK_BLOCK_BYTES;
    TRY(fetch(read, range, direct_bytes > 0 ? data + lead : buffer, direct_bytes, buffer, error));
    for (int64_t done = 0; done < total_bytes; done += PIECE_BYTES) {
        int64_t bytes = size_min(PIECE_BYTES, total_bytes - done);
        int64_t from = range.skip + done;
        int64_t shifted = size_min(size_max(direct_bytes - from, 0), bytes);
        if (shifted > 0) {
            memmove(data + done, data + lead + from, (size_t)shifted);
        }
        if (shifted < bytes) {
            memcpy(data + done + shifted, buffer + (from + shifted - direct_bytes),
                   (size_t)(bytes - shifted));
        }
        TRY(verify_piece(read, range.begin + done, data + done, bytes, error));
    }
    return TRAINRT_OK;
}

static trainrt_status read_chunk(const void *transfer, int64_t chunk, char *buffer, trainrt_error *error)
{
    const extent_read *read = transfer;
    int64_t begin = size_max(chunk * IO_CHUNK_BYTES, read->begin / PIECE_BYTES * PIECE_BYTES);
    int64_t end = size_min(size_min((chunk + 1) * IO_CHUNK_BYTES, size_round_up(read->end, PIECE_BYTES)),
                           read->extent->bytes);
    piece_range range = {begin, end, (read->extent->offset + begin) % DISK_BLOCK_BYTES};
    bool wants_whole_pieces = begin >= read->begin && end <= read->end;
    return wants_whole_pieces ? read_and_shift(read, range, buffer, error)
                              : read_through_buffer(read, range, buffer, error);
}

/* The file is checked afterwards, since bytes that are read for the first time have no hash to meet. A change
 * also explains a failure best. */
static trainrt_status read_extent(const file_tensors *set, const extent_read *read, trainrt_error *error)
{
    trainrt_status status = io_workers_run(set->workers, read_chunk, read, read->begin / IO_CHUNK_BYTES,
                                           size_divide_up(read->end, IO_CHUNK_BYTES), error);
    TRY(check_file(read->file, error));
    return status;
}

trainrt_status file_tensors_read(file_tensors *set, int64_t at, void *data, int64_t bytes,
                                 trainrt_error *error)
{
    int64_t index = (at - FIRST_FILE_TENSOR_AT) / LARGEST_FILE_TENSOR_BYTES;
    if (set == NULL || index >= set->tensor_capacity || set->tensors[index].extents == NULL) {
        return FAIL(error, TRAINRT_INVALID, "a tensor that is read in place has been given no file");
    }
    const stored_tensor *tensor = &set->tensors[index];
    int64_t first = at % LARGEST_FILE_TENSOR_BYTES;
    int64_t done = 0;
    for (int32_t i = 0; i < tensor->count; i++) {
        const stored_extent *extent = &tensor->extents[i];
        int64_t begin = size_max(first, extent->at);
        int64_t end = size_min(first + bytes, extent->at + extent->bytes);
        if (begin < end) {
            memset((char *)data + done, 0, (size_t)(begin - first - done));
            extent_read read = {&set->files[extent->file], extent, begin - extent->at, end - extent->at,
                                (char *)data + (begin - first)};
            TRY(read_extent(set, &read, error));
            done = end - first;
        }
    }
    memset((char *)data + done, 0, (size_t)(bytes - done));
    return TRAINRT_OK;
}

double file_tensors_helper_seconds(const file_tensors *set)
{
    return set != NULL && set->workers != NULL ? io_workers_helper_seconds(set->workers) : 0;
}
