/* Asks the system about a folder, and keeps the list of the process's swap files. */
#include "runtime/devices/swap_folder.h"

#include <linux/magic.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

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

/* ---- Forks ----
 *
 * A nameless file fills the disk for as long as any process has it open, and Linux has no flag that closes a
 * descriptor on fork. So the process keeps a list of its swap files, which a child closes. */

static LIST_HEAD(, nameless_file) open_files;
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
    for (nameless_file *file = LIST_FIRST(&open_files); file != NULL; file = LIST_NEXT(file, neighbours)) {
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

trainrt_status swap_folder_open_file(const char *folder, nameless_file *file, trainrt_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_open_files();
    file->descriptor = file_open_scratch(folder);
    int cause = errno;
    if (file->descriptor >= 0) {
        LIST_INSERT_HEAD(&open_files, file, neighbours);
    }
    unlock_open_files();
    return file->descriptor >= 0 ? TRAINRT_OK : refuse_folder(folder, cause, error);
}

void swap_folder_close_file(nameless_file *file)
{
    if (file->descriptor >= 0) {
        lock_open_files();
        LIST_REMOVE(file, neighbours);
        close(file->descriptor);
        unlock_open_files();
    }
}
