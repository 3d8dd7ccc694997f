/* Files that may be gzipped, on zlib. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <zlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"

#define LARGEST_TRANSFER_BYTES GIB
#define COPY_PIECE_BYTES (16 * KIB)
#define ACL_ATTRIBUTE "system.posix_acl_access"

struct file_reader {
    gzFile stream;
    int descriptor; /* belongs to the stream */
    char *path;
};

struct file_writer {
    gzFile stream;
    int descriptor; /* the stream has its own, so that this one can be synced after the stream is closed */
    char *path;
    char *draft_path; /* NULL when writing directly, and after the commit */
};

static trainrt_status open_for_reading(file_reader *reader, trainrt_error *error)
{
    if (path_is_folder(reader->path)) {
        return FAIL(error, TRAINRT_INVALID, "cannot read %s: it is a folder", reader->path);
    }
    reader->descriptor = open(reader->path, O_RDONLY | O_CLOEXEC);
    if (reader->descriptor < 0) {
        return FAIL(error, file_status_of(errno), "cannot read %s: %s", reader->path, strerror(errno));
    }
    reader->stream = gzdopen(reader->descriptor, "rb");
    if (!reader->stream) {
        close(reader->descriptor);
        return FAIL_OUT_OF_MEMORY(error);
    }
    return TRAINRT_OK;
}

trainrt_status file_reader_create(const char *path, file_reader **reader, trainrt_error *error)
{
    *reader = NULL;
    file_reader *created = NEW(file_reader);
    if (!created) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    created->path = text_duplicate(path);
    trainrt_status status = created->path ? open_for_reading(created, error) : FAIL_OUT_OF_MEMORY(error);
    if (status != TRAINRT_OK) {
        file_reader_destroy(created);
        return status;
    }
    *reader = created;
    return TRAINRT_OK;
}

trainrt_status file_reader_read(file_reader *reader, void *buffer, int64_t bytes, int64_t *read_bytes,
                                trainrt_error *error)
{
    *read_bytes = (int64_t)gzfread(buffer, 1, (size_t)bytes, reader->stream);
    int code;
    gzerror(reader->stream, &code);
    switch (code) {
    case Z_OK:
        return TRAINRT_OK;
    case Z_ERRNO:
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", reader->path, strerror(errno));
    case Z_MEM_ERROR:
        return FAIL_OUT_OF_MEMORY(error);
    case Z_BUF_ERROR:
        return FAIL(error, TRAINRT_INVALID, "%s: the gzip data is cut off", reader->path);
    default:
        return FAIL(error, TRAINRT_INVALID, "%s: the gzip data is damaged", reader->path);
    }
}

bool file_reader_is_gzipped(const file_reader *reader)
{
    return !gzdirect(reader->stream);
}

void file_reader_destroy(file_reader *reader)
{
    if (!reader) {
        return;
    }
    if (reader->stream) {
        gzclose(reader->stream);
    }
    memory_free(reader->path);
    memory_free(reader);
}

static trainrt_status fail_to_write(const file_writer *writer, trainrt_status status, trainrt_error *error)
{
    return FAIL(error, status, "cannot write %s: %s", writer->path, strerror(errno));
}

void file_copy_access(const char *old_path, int descriptor)
{
    struct stat old;
    if (stat(old_path, &old) != 0 || !S_ISREG(old.st_mode)) {
        return;
    }
    bool has_same_group =
        fchown(descriptor, old.st_uid, old.st_gid) == 0 || fchown(descriptor, (uid_t)-1, old.st_gid) == 0;
    char acl[4 * KIB];
    ssize_t acl_bytes = getxattr(old_path, ACL_ATTRIBUTE, acl, sizeof acl);
    if (acl_bytes > 0) {
        fsetxattr(descriptor, ACL_ATTRIBUTE, acl, (size_t)acl_bytes, 0);
    } else {
        fremovexattr(descriptor, ACL_ATTRIBUTE);
    }
    /* Another group gets no more than everyone has. */
    mode_t group_bits = has_same_group ? old.st_mode & S_IRWXG : (old.st_mode & S_IRWXO) << 3;
    fchmod(descriptor, (old.st_mode & (S_IRWXU | S_IRWXO)) | group_bits);
}

static trainrt_status open_for_writing(file_writer *writer, trainrt_error *error)
{
    struct stat status;
    bool exists = lstat(writer->path, &status) == 0;
    if (!exists || S_ISREG(status.st_mode)) {
        writer->draft_path = text_format("%s.%d.partial", writer->path, (int)gettid());
        if (!writer->draft_path) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    const char *path = writer->draft_path ? writer->draft_path : writer->path;
    bool replaces = exists && writer->draft_path;
    writer->descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, replaces ? 0600 : 0666);
    if (writer->descriptor < 0) {
        return fail_to_write(writer, file_status_of(errno), error);
    }
    if (replaces) {
        file_copy_access(writer->path, writer->descriptor);
    }
    int duplicate = fcntl(writer->descriptor, F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0) {
        return fail_to_write(writer, TRAINRT_IO_ERROR, error);
    }
    writer->stream = gzdopen(duplicate, text_ends_with(writer->path, ".gz") ? "wb" : "wbT");
    if (!writer->stream) {
        close(duplicate);
        return FAIL_OUT_OF_MEMORY(error);
    }
    return TRAINRT_OK;
}

trainrt_status file_writer_create(const char *path, file_writer **writer, trainrt_error *error)
{
    *writer = NULL;
    file_writer *created = NEW(file_writer);
    if (!created) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    created->descriptor = -1;
    created->path = text_duplicate(path);
    trainrt_status status = created->path ? open_for_writing(created, error) : FAIL_OUT_OF_MEMORY(error);
    if (status != TRAINRT_OK) {
        file_writer_destroy(created);
        return status;
    }
    *writer = created;
    return TRAINRT_OK;
}

trainrt_status file_writer_write(file_writer *writer, const void *data, int64_t bytes, trainrt_error *error)
{
    if (gzfwrite(data, 1, (size_t)bytes, writer->stream) == (size_t)bytes) {
        return TRAINRT_OK;
    }
    trainrt_status status = fail_to_write(writer, TRAINRT_IO_ERROR, error);
    /* zlib still points into `data` and reads it on closing, so it is closed now. Without a stream,
     * a commit fails. */
    gzclose(writer->stream);
    writer->stream = NULL;
    return status;
}

trainrt_status file_writer_commit(file_writer *writer, trainrt_error *error)
{
    int closed = gzclose(writer->stream);
    writer->stream = NULL;
    if (closed != Z_OK) {
        return fail_to_write(writer, TRAINRT_IO_ERROR, error);
    }
    if (writer->draft_path &&
        (fsync(writer->descriptor) != 0 || rename(writer->draft_path, writer->path) != 0)) {
        return fail_to_write(writer, TRAINRT_IO_ERROR, error);
    }
    posix_fadvise(writer->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    memory_free(writer->draft_path);
    writer->draft_path = NULL;
    return TRAINRT_OK;
}

void file_writer_destroy(file_writer *writer)
{
    if (!writer) {
        return;
    }
    if (writer->stream) {
        gzclose(writer->stream);
    }
    if (writer->descriptor >= 0) {
        close(writer->descriptor);
        if (writer->draft_path) {
            unlink(writer->draft_path);
        }
    }
    memory_free(writer->draft_path);
    memory_free(writer->path);
    memory_free(writer);
}

static trainrt_status copy_stream(file_reader *reader, file_writer *writer, trainrt_error *error)
{
    char buffer[COPY_PIECE_BYTES];
    for (int64_t bytes = COPY_PIECE_BYTES; bytes == COPY_PIECE_BYTES;) {
        TRY(file_reader_read(reader, buffer, COPY_PIECE_BYTES, &bytes, error));
        TRY(file_writer_write(writer, buffer, bytes, error));
    }
    posix_fadvise(reader->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    return file_writer_commit(writer, error);
}

trainrt_status file_replace(const char *path, const void *data, int64_t bytes, trainrt_error *error)
{
    file_writer *writer;
    TRY(file_writer_create(path, &writer, error));
    trainrt_status status = file_writer_write(writer, data, bytes, error);
    if (status == TRAINRT_OK) {
        status = file_writer_commit(writer, error);
    }
    file_writer_destroy(writer);
    return status;
}

trainrt_status file_copy(const char *source, const char *destination, trainrt_error *error)
{
    file_reader *reader;
    file_writer *writer;
    TRY(file_reader_create(source, &reader, error));
    trainrt_status status = file_writer_create(destination, &writer, error);
    if (status == TRAINRT_OK) {
        status = copy_stream(reader, writer, error);
    }
    file_writer_destroy(writer);
    file_reader_destroy(reader);
    return status;
}

int file_read_at(int descriptor, void *buffer, int64_t bytes, int64_t offset)
{
    for (int64_t done = 0; done < bytes;) {
        size_t wanted = (size_t)size_min(bytes - done, LARGEST_TRANSFER_BYTES);
        ssize_t moved = pread(descriptor, (char *)buffer + done, wanted, offset + done);
        if (moved > 0) {
            done += moved;
        } else if (moved == 0 || errno != EINTR) {
            return moved == 0 ? ENODATA : errno;
        }
    }
    return 0;
}

int file_write_at(int descriptor, const void *data, int64_t bytes, int64_t offset)
{
    for (int64_t done = 0; done < bytes;) {
        size_t wanted = (size_t)size_min(bytes - done, LARGEST_TRANSFER_BYTES);
        ssize_t moved = pwrite(descriptor, (const char *)data + done, wanted, offset + done);
        if (moved > 0) {
            done += moved;
        } else if (moved == 0 || errno != EINTR) {
            return moved == 0 ? ENOSPC : errno;
        }
    }
    return 0;
}

int file_sync_folder(const char *folder)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return errno;
    }
    int cause = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
    close(descriptor);
    return cause;
}

static bool is_in_ram(const char *folder)
{
    struct statfs system;
    return statfs(folder, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || (uint32_t)system.f_type == RAMFS_MAGIC);
}

const char *file_scratch_folder(void)
{
    static const char *const usual[] = {"/var/tmp", "/tmp"};
    const char *named = getenv("TMPDIR");
    bool is_named = named && named[0];
    if (is_named && !is_in_ram(named)) {
        return named;
    }
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        if (!is_in_ram(usual[i]) && access(usual[i], W_OK | X_OK) == 0) {
            return usual[i];
        }
    }
    return is_named ? named : usual[0];
}

int file_open_scratch(const char *folder)
{
    int descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (descriptor >= 0 || (errno != EOPNOTSUPP && errno != EISDIR)) {
        return descriptor;
    }
    /* This file system has no nameless files. */
    char *path = text_format("%s/trainrt-XXXXXX", folder);
    if (!path) {
        errno = ENOMEM;
        return -1;
    }
    descriptor = mkostemp(path, O_CLOEXEC);
    int cause = errno;
    if (descriptor >= 0) {
        unlink(path);
    }
    memory_free(path);
    errno = cause;
    return descriptor;
}
