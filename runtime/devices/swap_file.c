/* Swapping to a file by direct I/O, or through a page cache that is emptied as it goes. */
#include "runtime/devices/swap_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"

#define BOUNCE_BYTES MIB
#define CACHED_CHUNK_BYTES (8 * MIB)

struct swap_file {
    char *folder;
    int descriptor;
    bool direct;
    int64_t bytes;
    char *bounce;
    LIST_ENTRY(swap_file) neighbours;
};

/* ---- Forks ----
 *
 * A nameless file fills the disk for as long as any process has it open, and Linux has no flag that closes a
 * descriptor on fork. So the process keeps a list of its swap files, which a child closes. */

static LIST_HEAD(, swap_file) open_files;
static pthread_mutex_t open_files_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_open_files(void)
{
    pthread_mutex_lock(&open_files_lock);
}

static void unlock_open_files(void)
{
    pthread_mutex_unlock(&open_files_lock);
}

static void close_in_child(void)
{
    for (swap_file *file = LIST_FIRST(&open_files); file != NULL; file = LIST_NEXT(file, neighbours)) {
        close(file->descriptor);
        file->descriptor = -1;
    }
    LIST_INIT(&open_files);
    unlock_open_files();
}

static void watch_forks(void)
{
    pthread_atfork(lock_open_files, unlock_open_files, close_in_child);
}

/* Returns 0 or an errno value. */
static int open_listed(swap_file *file, const char *folder)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_open_files();
    file->descriptor = file_open_scratch(folder);
    int cause = file->descriptor < 0 ? errno : 0;
    if (file->descriptor >= 0) {
        LIST_INSERT_HEAD(&open_files, file, neighbours);
    }
    unlock_open_files();
    return cause;
}

static void close_listed(swap_file *file)
{
    lock_open_files();
    LIST_REMOVE(file, neighbours);
    close(file->descriptor);
    unlock_open_files();
}

/* ---- The folder and the file ---- */

static trainrt_status refuse_folder(const char *folder, int cause, trainrt_error *error)
{
    return FAIL(error, file_status_of(cause), "cannot swap to the folder %s: %s; choose another swap folder",
                folder, strerror(cause));
}

swap_folder_facts swap_folder_facts_of(const struct statfs *system)
{
    /* Blocks are counted in f_frsize. On a shared folder, f_bsize can be a far larger size for transfers. */
    int64_t free_bytes = (int64_t)system->f_bavail * system->f_frsize;
    bool keeps_count = system->f_blocks > 0;
    return (swap_folder_facts){.free_bytes = keeps_count ? free_bytes : TRAINRT_UNLIMITED,
                               .in_ram =
                                   system->f_type == TMPFS_MAGIC || (uint32_t)system->f_type == RAMFS_MAGIC};
}

trainrt_status swap_folder_inspect(const char *folder, swap_folder_facts *facts, trainrt_error *error)
{
    struct stat status;
    struct statfs system;
    if (stat(folder, &status) != 0 || statfs(folder, &system) != 0) {
        return refuse_folder(folder, errno, error);
    }
    if (!S_ISDIR(status.st_mode)) {
        return refuse_folder(folder, ENOTDIR, error);
    }
    if (access(folder, W_OK | X_OK) != 0) {
        return refuse_folder(folder, errno, error);
    }
    *facts = swap_folder_facts_of(&system);
    return TRAINRT_OK;
}

/* Some file systems take the flag and refuse the transfer, so try one. */
static bool turn_on_direct_io(const swap_file *file)
{
    int flags = fcntl(file->descriptor, F_GETFL);
    if (flags < 0 || fcntl(file->descriptor, F_SETFL, flags | O_DIRECT) != 0) {
        return false;
    }
    if (file_write_at(file->descriptor, file->bounce, SWAP_BLOCK_BYTES, 0) == EINVAL) {
        fcntl(file->descriptor, F_SETFL, flags);
        return false;
    }
    return true;
}

trainrt_status swap_file_create(const char *folder, bool direct, swap_file **file, trainrt_error *error)
{
    swap_file *made = NEW(swap_file);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    int cause = open_listed(made, folder);
    if (made->descriptor < 0) {
        swap_file_destroy(made);
        return refuse_folder(folder, cause, error);
    }
    made->folder = text_duplicate(folder);
    made->bounce = memory_allocate_aligned(BOUNCE_BYTES, SWAP_BLOCK_BYTES);
    if (made->folder == NULL || made->bounce == NULL) {
        swap_file_destroy(made);
        return FAIL_OUT_OF_MEMORY(error);
    }
    made->direct = direct && turn_on_direct_io(made);
    if (!made->direct) {
        /* Reading ahead would cache pages that nobody drops. */
        posix_fadvise(made->descriptor, 0, 0, POSIX_FADV_RANDOM);
    }
    *file = made;
    return TRAINRT_OK;
}

void swap_file_destroy(swap_file *file)
{
    if (file == NULL) {
        return;
    }
    if (file->descriptor >= 0) {
        close_listed(file);
    }
    memory_free(file->bounce);
    memory_free(file->folder);
    memory_free(file);
}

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
            result = fallocate(file->descriptor, 0, 0, bytes);
        } while (result != 0 && errno == EINTR);
        if (result == 0 || errno != EOPNOTSUPP) {
            return result == 0 ? 0 : errno;
        }
    }
    return ftruncate(file->descriptor, bytes) == 0 ? 0 : errno;
}

trainrt_status swap_file_resize(swap_file *file, int64_t bytes, trainrt_error *error)
{
    bytes = size_round_up(bytes, SWAP_BLOCK_BYTES);
    int cause = set_length(file, bytes);
    if (cause != 0) {
        set_length(file, file->bytes); /* gives back what a failed attempt took */
        return FAIL(error, TRAINRT_IO_ERROR,
                    "cannot reserve %s for swapping in %s: %s; free some space or choose another swap folder",
                    size_format(bytes).text, file->folder, strerror(cause));
    }
    file->bytes = bytes;
    return TRAINRT_OK;
}

static int move_range(const swap_file *file, bool writing, int64_t at, char *data, int64_t bytes)
{
    return writing ? file_write_at(file->descriptor, data, bytes, at)
                   : file_read_at(file->descriptor, data, bytes, at);
}

/* Dirty pages cannot be dropped, so each chunk is written through first. */
static int move_through_cache(const swap_file *file, bool writing, int64_t at, char *data, int64_t bytes)
{
    const unsigned write_through =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    for (int64_t done = 0; done < bytes; done += CACHED_CHUNK_BYTES) {
        int64_t chunk = size_min(bytes - done, CACHED_CHUNK_BYTES);
        int cause = move_range(file, writing, at + done, data + done, chunk);
        if (cause != 0) {
            return cause;
        }
        if (writing && sync_file_range(file->descriptor, at + done, chunk, write_through) != 0 &&
            fdatasync(file->descriptor) != 0) {
            return errno;
        }
        /* The whole file, since the cache keeps a large page that a range covers only in part. */
        posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    }
    return 0;
}

static int move_through_bounce(const swap_file *file, bool writing, int64_t at, char *data, int64_t bytes)
{
    int cause = 0;
    for (int64_t done = 0; done < bytes && cause == 0;) {
        int64_t skip = (at + done) % SWAP_BLOCK_BYTES;
        int64_t chunk = size_min(bytes - done, BOUNCE_BYTES - skip);
        int64_t start = at + done - skip;
        int64_t span = size_round_up(skip + chunk, SWAP_BLOCK_BYTES);
        if (!writing || span != chunk) {
            cause = move_range(file, false, start, file->bounce, span);
        }
        if (cause == 0 && writing) {
            memcpy(file->bounce + skip, data + done, (size_t)chunk);
            cause = move_range(file, true, start, file->bounce, span);
        } else if (cause == 0) {
            memcpy(data + done, file->bounce + skip, (size_t)chunk);
        }
        done += chunk;
    }
    return cause;
}

static trainrt_status move(const swap_file *file, bool writing, int64_t at, char *data, int64_t bytes,
                           trainrt_error *error)
{
    bool aligned = ((uintptr_t)data | (uint64_t)at | (uint64_t)bytes) % SWAP_BLOCK_BYTES == 0;
    int cause;
    if (!file->direct) {
        cause = move_through_cache(file, writing, at, data, bytes);
    } else if (aligned) {
        cause = move_range(file, writing, at, data, bytes);
    } else {
        cause = move_through_bounce(file, writing, at, data, bytes);
    }
    if (cause != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot %s the swap file in %s: %s", writing ? "write" : "read",
                    file->folder, strerror(cause));
    }
    return TRAINRT_OK;
}

trainrt_status swap_file_write(swap_file *file, int64_t at, const void *data, int64_t bytes,
                               trainrt_error *error)
{
    return move(file, true, at, (char *)data, bytes, error);
}

trainrt_status swap_file_read(swap_file *file, int64_t at, void *data, int64_t bytes, trainrt_error *error)
{
    return move(file, false, at, data, bytes, error);
}
