/* What the injector puts in front of the C library's functions. Names that end in 64 are those that a program
 * with _FILE_OFFSET_BITS=64 calls. The types are only as exact as the calling convention needs. */
#include <fcntl.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/types.h>
#include <time.h>

#include "tests/faults/injector.h"

#define CALLER __builtin_return_address(0)
#define DIRECT_BLOCK_BYTES 4096
#define TICK_NANOSECONDS 100000

/* Begins a function that takes the place of `name`, and defines next_NAME(), which returns the real one. */
#define STAND_IN(type, name, parameters)                                                                     \
    typedef type name##_function parameters;                                                                 \
    static name##_function *next_##name(void)                                                                \
    {                                                                                                        \
        static void *_Atomic known;                                                                          \
        void *address = known;                                                                               \
        if (!address) {                                                                                      \
            known = address = injector_find_next(#name);                                                     \
        }                                                                                                    \
        name##_function *function;                                                                           \
        memcpy(&function, &address, sizeof function);                                                        \
        return function;                                                                                     \
    }                                                                                                        \
    TRAINRT_API type stand_in_##name parameters __asm__(#name);                                              \
    type stand_in_##name parameters

/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own. */
#define FAILING(type, name, kind, failure, parameters, arguments)                                            \
    STAND_IN(type, name, parameters)                                                                         \
    {                                                                                                        \
        return injector_strikes(kind, CALLER) ? (failure) : next_##name() arguments;                         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Memory and threads ---- */

FAILING(void *, malloc, CALL_ALLOCATE, NULL, (size_t bytes), (bytes))
FAILING(void *, calloc, CALL_ALLOCATE, NULL, (size_t count, size_t bytes), (count, bytes))
FAILING(void *, realloc, CALL_ALLOCATE, NULL, (void *block, size_t bytes), (block, bytes))
FAILING(int, posix_memalign, CALL_ALLOCATE, ENOMEM, (void **block, size_t alignment, size_t bytes),
        (block, alignment, bytes))
FAILING(void *, mmap64, CALL_MAP, MAP_FAILED,
        (void *at, size_t bytes, int access, int flags, int file, off_t from),
        (at, bytes, access, flags, file, from))
FAILING(int, pthread_create, CALL_START_THREAD, EAGAIN,
        (void *thread, const void *options, void *(*run)(void *), void *argument),
        (thread, options, run, argument))

#ifdef TRAINRT_WITH_JEMALLOC
STAND_IN(void *, mallocx, (size_t bytes, int flags))
{
    void *block = injector_strikes(CALL_ALLOCATE, CALLER) ? NULL : next_mallocx()(bytes, flags);
    injector_count_blocks(block != NULL);
    return block;
}

STAND_IN(void, dallocx, (void *block, int flags))
{
    injector_count_blocks(-1);
    next_dallocx()(block, flags);
}
#endif

STAND_IN(int, clock_gettime, (clockid_t clock, struct timespec *now))
{
    static _Thread_local int64_t nanoseconds = 1000000000;
    if (injector_effect(CALLER) == FAULT_ABSENT) {
        return next_clock_gettime()(clock, now);
    }
    nanoseconds += TICK_NANOSECONDS;
    *now = (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
    return 0;
}

/* ---- Names and folders ---- */

#define OPENING(name)                                                                                        \
    STAND_IN(int, name, (const char *path, int flags, ...))                                                  \
    {                                                                                                        \
        bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;                                \
        va_list rest;                                                                                        \
        va_start(rest, flags);                                                                               \
        mode_t mode = creates ? va_arg(rest, mode_t) : 0;                                                    \
        va_end(rest);                                                                                        \
        return injector_strikes(creates ? CALL_CREATE : CALL_OPEN, CALLER)                                   \
                   ? -1                                                                                      \
                   : next_##name()(path, flags, mode);                                                       \
    }

OPENING(open)
OPENING(open64)
FAILING(void *, fopen, CALL_OPEN, NULL, (const char *path, const char *mode), (path, mode))
FAILING(void *, fopen64, CALL_OPEN, NULL, (const char *path, const char *mode), (path, mode))
FAILING(void *, opendir, CALL_LIST, NULL, (const char *path), (path))
FAILING(void *, readdir64, CALL_LIST, NULL, (void *listing), (listing))
FAILING(int, scandir64, CALL_LIST, -1, (const char *path, void *entries, void *filter, void *order),
        (path, entries, filter, order))
FAILING(int, mkdir, CALL_MAKE_FOLDER, -1, (const char *path, mode_t mode), (path, mode))
FAILING(int, rename, CALL_RENAME, -1, (const char *from, const char *to), (from, to))
FAILING(int, unlink, CALL_REMOVE, -1, (const char *path), (path))
FAILING(int, rmdir, CALL_REMOVE, -1, (const char *path), (path))

/* As on a network's file system, the size for transfers is far above the one in which blocks are counted. */
STAND_IN(int, statvfs64, (const char *path, struct statvfs *disk))
{
    int result = next_statvfs64()(path, disk);
    if (result == 0 && injector_free_disk_bytes() > 0) {
        disk->f_bsize = 1 << 20;
        disk->f_frsize = 512;
        disk->f_bavail = (fsblkcnt_t)injector_free_disk_bytes() / disk->f_frsize;
    }
    return result;
}

/* ---- Open files ---- */

FAILING(int, fstat64, CALL_INSPECT, -1, (int file, void *status), (file, status))
FAILING(int, flock, CALL_LOCK, -1, (int file, int how), (file, how))
FAILING(int, fallocate64, CALL_RESIZE, -1, (int file, int mode, off_t at, off_t bytes),
        (file, mode, at, bytes))
FAILING(int, ftruncate64, CALL_RESIZE, -1, (int file, off_t bytes), (file, bytes))
FAILING(int, fsync, CALL_SYNC, -1, (int file), (file))
FAILING(int, fdatasync, CALL_SYNC, -1, (int file), (file))
FAILING(int, sync_file_range, CALL_SYNC, -1, (int file, off_t at, off_t bytes, unsigned flags),
        (file, at, bytes, flags))

STAND_IN(int, fcntl64, (int file, int command, ...))
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    bool can_fail = command != F_GETFD;
    return can_fail && injector_strikes(CALL_CONTROL, CALLER) ? -1 : next_fcntl64()(file, command, argument);
}

/* As on Linux, the descriptor is gone even if the call fails. */
STAND_IN(int, close, (int file))
{
    bool was_written = (next_fcntl64()(file, F_GETFL) & O_ACCMODE) != O_RDONLY;
    int result = next_close()(file);
    return was_written && injector_strikes(CALL_CLOSE, CALLER) ? -1 : result;
}

/* ---- Transfers ---- */

/* About half, and whole blocks where direct I/O may need them. */
static size_t shorten(size_t bytes, const void *caller)
{
    size_t unit = bytes % DIRECT_BLOCK_BYTES == 0 ? DIRECT_BLOCK_BYTES : 1;
    if (injector_effect(caller) != FAULT_HALTING || bytes <= unit) {
        return bytes;
    }
    injector_count_strike();
    return (bytes / unit + 1) / 2 * unit;
}

static bool is_interrupted(const void *caller)
{
    static _Thread_local unsigned turn;
    if (injector_effect(caller) != FAULT_HALTING || ++turn % 3 != 0) {
        return false;
    }
    errno = EINTR;
    return true;
}

FAILING(ssize_t, read, CALL_READ, -1, (int file, void *data, size_t bytes),
        (file, data, shorten(bytes, CALLER)))
FAILING(ssize_t, write, CALL_WRITE, -1, (int file, const void *data, size_t bytes),
        (file, data, shorten(bytes, CALLER)))

STAND_IN(ssize_t, pread64, (int file, void *data, size_t bytes, off_t at))
{
    bool is_struck = injector_strikes(CALL_READ_AT, CALLER);
    if ((is_struck && injector_effect(CALLER) != FAULT_CORRUPTING) || is_interrupted(CALLER)) {
        return -1;
    }
    ssize_t moved = next_pread64()(file, data, shorten(bytes, CALLER), at);
    /* The second byte of a float is in the middle of its mantissa. */
    if (is_struck && moved > 1) {
        ((unsigned char *)data)[1] ^= 0x80;
    }
    return moved;
}

/* As in <sys/uio.h>, which would declare the function with another name. */
typedef struct {
    void *data;
    size_t bytes;
} io_vector;

/* A short read fills some of the first part that has room. */
STAND_IN(ssize_t, preadv64, (int file, const io_vector *parts, int count, off_t at))
{
    bool is_struck = injector_strikes(CALL_READ_AT, CALLER);
    if ((is_struck && injector_effect(CALLER) != FAULT_CORRUPTING) || is_interrupted(CALLER)) {
        return -1;
    }
    io_vector first = parts[parts[0].bytes == 0 && count > 1 ? 1 : 0];
    size_t bytes = shorten(first.bytes, CALLER);
    ssize_t moved = bytes < first.bytes ? next_pread64()(file, first.data, bytes, at)
                                        : next_preadv64()(file, parts, count, at);
    if (is_struck && moved > 1) {
        ((unsigned char *)first.data)[1] ^= 0x80;
    }
    return moved;
}

STAND_IN(ssize_t, pwrite64, (int file, const void *data, size_t bytes, off_t at))
{
    bool is_struck = injector_strikes(CALL_WRITE_AT, CALLER);
    if ((is_struck && injector_effect(CALLER) != FAULT_CORRUPTING) || is_interrupted(CALLER)) {
        return -1;
    }
    if (is_struck && bytes > 1) {
        ((unsigned char *)data)[1] ^= 0x80;
    }
    return next_pwrite64()(file, data, shorten(bytes, CALLER), at);
}
