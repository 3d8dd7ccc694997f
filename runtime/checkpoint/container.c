/* Writes and reads the checkpoint's container. */
#include "runtime/checkpoint/container.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define MAGIC "TRTCKPT\n"
#define MAGIC_BYTES 8
#define CHECKSUM_BYTES ((int64_t)sizeof(uint64_t))
/* The page cache holds at most two of these: one that is being filled, and one on its way to the disk. */
#define WINDOW_BYTES (8 * MIB)

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "checkpoints are little-endian");

/* Every version keeps this size, and the places of the magic, the version and the checksum. */
typedef struct {
    char magic[MAGIC_BYTES];
    int64_t version;
    int64_t steps;
    int64_t note_bytes; /* with its zero */
    int64_t index_bytes;
    int64_t data_bytes;
    uint64_t text_checksum; /* of the note and the index */
    uint64_t checksum;      /* of the fields above */
} file_header;

/* What writing and reading have in common. */
typedef struct {
    const char *path;
    int descriptor;
    int64_t offset;
    int64_t window_offset; /* where the present window begins */
    XXH3_state_t *hash;    /* of the data so far */
} data_stream;

struct checkpoint_writer {
    data_stream stream;
    char *draft_path;
    bool has_draft;
    int64_t end_offset; /* of the data */
};

struct checkpoint_reader {
    data_stream stream;
    file_header header;
    char *text;
    checkpoint_contents contents;
};

static uint64_t header_checksum(const file_header *header)
{
    return XXH3_64bits(header, offsetof(file_header, checksum));
}

static uint64_t text_checksum(const file_header *header, const char *note, const char *index)
{
    return XXH3_64bits_withSeed(index, (size_t)header->index_bytes,
                                XXH3_64bits(note, (size_t)header->note_bytes));
}

static int64_t data_offset(const file_header *header)
{
    return (int64_t)sizeof *header + header->note_bytes + header->index_bytes;
}

static bool is_within_limits(const file_header *header)
{
    return header->steps >= 0 && header->steps < INT64_MAX / 2 && header->note_bytes > 0 &&
           header->note_bytes <= TRAINRT_CHECKPOINT_NOTE_BYTES && header->index_bytes >= 0 &&
           header->index_bytes <= CHECKPOINT_LARGEST_INDEX_BYTES && header->data_bytes >= 0 &&
           header->data_bytes <= LARGEST_TOTAL_BYTES;
}

static void begin_data(data_stream *stream, const file_header *header)
{
    stream->offset = data_offset(header);
    stream->window_offset = 0;
    XXH3_64bits_reset(stream->hash);
}

static void close_stream(data_stream *stream)
{
    if (stream->descriptor >= 0) {
        posix_fadvise(stream->descriptor, 0, 0, POSIX_FADV_DONTNEED);
        close(stream->descriptor);
    }
    XXH3_freeState(stream->hash);
}

/* ---- Writing ---- */

/* `cause` is 0 or an errno value. */
static trainrt_status check_write(const checkpoint_writer *writer, int cause, trainrt_error *error)
{
    return cause == 0
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_IO_ERROR, "cannot write %s: %s", writer->stream.path, strerror(cause));
}

static trainrt_status put(checkpoint_writer *writer, const void *data, int64_t bytes, trainrt_error *error)
{
    data_stream *stream = &writer->stream;
    TRY(check_write(writer, file_write_at(stream->descriptor, data, bytes, stream->offset), error));
    stream->offset += bytes;
    return TRAINRT_OK;
}

static trainrt_status begin_draft(checkpoint_writer *writer, const checkpoint_contents *contents,
                                  trainrt_error *error)
{
    file_header header = {.version = contents->version,
                          .steps = contents->steps,
                          .note_bytes = (int64_t)strlen(contents->note) + 1,
                          .index_bytes = contents->index_bytes,
                          .data_bytes = contents->data_bytes};
    if (!is_within_limits(&header)) {
        return FAIL(error, TRAINRT_INVALID, "a checkpoint holds a note of under %s, and %s of tensors' names",
                    size_format(TRAINRT_CHECKPOINT_NOTE_BYTES).text,
                    size_format(CHECKPOINT_LARGEST_INDEX_BYTES).text);
    }
    memcpy(header.magic, MAGIC, MAGIC_BYTES);
    header.text_checksum = text_checksum(&header, contents->note, contents->index);
    header.checksum = header_checksum(&header);

    data_stream *stream = &writer->stream;
    struct stat file;
    if (stat(stream->path, &file) == 0 && !S_ISREG(file.st_mode)) {
        return FAIL(error, TRAINRT_INVALID, "cannot write %s: it is not a regular file", stream->path);
    }
    stream->descriptor = open(writer->draft_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    writer->has_draft = stream->descriptor >= 0;
    TRY(check_write(writer, writer->has_draft ? 0 : errno, error));
    file_copy_access(stream->path, stream->descriptor);
    TRY(put(writer, &header, sizeof header, error));
    TRY(put(writer, contents->note, header.note_bytes, error));
    TRY(put(writer, contents->index, header.index_bytes, error));
    begin_data(stream, &header);
    writer->end_offset = stream->offset + header.data_bytes;
    return TRAINRT_OK;
}

trainrt_status checkpoint_writer_create(const char *path, const checkpoint_contents *contents,
                                        checkpoint_writer **writer, trainrt_error *error)
{
    checkpoint_writer *made = NEW(checkpoint_writer);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *made = (checkpoint_writer){.stream = {.path = path, .descriptor = -1, .hash = XXH3_createState()},
                                .draft_path = text_format("%s.%d.partial", path, (int)gettid())};
    bool is_whole = made->stream.hash != NULL && made->draft_path != NULL;
    trainrt_status status = is_whole ? begin_draft(made, contents, error) : FAIL_OUT_OF_MEMORY(error);
    if (status != TRAINRT_OK) {
        checkpoint_writer_destroy(made);
        return status;
    }
    *writer = made;
    return TRAINRT_OK;
}

/* Waits for the windows before this one and drops them, and sends this one off. Waiting takes a pending write
 * error away from the later fsync, so it must be reported here. Returns 0 or an errno value. */
static int flush_window(data_stream *stream)
{
    const unsigned flags = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE;
    if (sync_file_range(stream->descriptor, 0, stream->offset, flags) != 0 &&
        (errno == EIO || errno == ENOSPC || errno == EDQUOT)) {
        return errno;
    }
    posix_fadvise(stream->descriptor, 0, stream->offset, POSIX_FADV_DONTNEED);
    stream->window_offset = stream->offset;
    return 0;
}

trainrt_status checkpoint_writer_append(checkpoint_writer *writer, const void *data, int64_t bytes,
                                        trainrt_error *error)
{
    data_stream *stream = &writer->stream;
    TRY(put(writer, data, bytes, error));
    XXH3_64bits_update(stream->hash, data, (size_t)bytes);
    bool is_full = stream->offset - stream->window_offset >= WINDOW_BYTES;
    return check_write(writer, is_full ? flush_window(stream) : 0, error);
}

trainrt_status checkpoint_writer_commit(checkpoint_writer *writer, trainrt_error *error)
{
    data_stream *stream = &writer->stream;
    assert(stream->offset == writer->end_offset);
    uint64_t checksum = XXH3_64bits_digest(stream->hash);
    TRY(put(writer, &checksum, CHECKSUM_BYTES, error));
    if (fsync(stream->descriptor) != 0 || rename(writer->draft_path, stream->path) != 0) {
        return check_write(writer, errno, error);
    }
    writer->has_draft = false;
    return check_write(writer, file_sync_folder(path_parent(stream->path).text), error);
}

void checkpoint_writer_destroy(checkpoint_writer *writer)
{
    if (writer == NULL) {
        return;
    }
    if (writer->has_draft) {
        unlink(writer->draft_path);
    }
    close_stream(&writer->stream);
    memory_free(writer->draft_path);
    memory_free(writer);
}

/* ---- Reading ---- */

static trainrt_status fail_as_damaged(const checkpoint_reader *reader, const char *part, trainrt_error *error)
{
    return FAIL(error, TRAINRT_INVALID, "the checkpoint %s is damaged, in its %s", reader->stream.path, part);
}

static trainrt_status take(checkpoint_reader *reader, void *data, int64_t bytes, trainrt_error *error)
{
    data_stream *stream = &reader->stream;
    int cause = file_read_at(stream->descriptor, data, bytes, stream->offset);
    if (cause == ENODATA) {
        return FAIL(error, TRAINRT_INVALID, "the checkpoint %s is cut off", stream->path);
    }
    if (cause != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", stream->path, strerror(cause));
    }
    stream->offset += bytes;
    return TRAINRT_OK;
}

static trainrt_status read_header(checkpoint_reader *reader, int64_t file_bytes, trainrt_error *error)
{
    const char *path = reader->stream.path;
    file_header *header = &reader->header;
    int64_t magic_bytes = size_min(file_bytes, MAGIC_BYTES);
    TRY(take(reader, header->magic, magic_bytes, error));
    if (memcmp(header->magic, MAGIC, (size_t)magic_bytes) != 0) {
        return FAIL(error, TRAINRT_INVALID, "%s is not a trainrt checkpoint, or its start is damaged", path);
    }
    reader->stream.offset = 0;
    TRY(take(reader, header, sizeof *header, error));
    if (header->checksum != header_checksum(header)) {
        return fail_as_damaged(reader, "header", error);
    }
    if (header->version < 1 || header->version > CHECKPOINT_VERSION) {
        return FAIL(error, TRAINRT_INVALID,
                    "the checkpoint %s has version %" PRId64
                    ", and this release of trainrt reads up to version %d",
                    path, header->version, CHECKPOINT_VERSION);
    }
    if (!is_within_limits(header)) {
        return fail_as_damaged(reader, "sizes", error);
    }
    int64_t whole_bytes = data_offset(header) + header->data_bytes + CHECKSUM_BYTES;
    if (file_bytes != whole_bytes) {
        return FAIL(error, TRAINRT_INVALID, "the checkpoint %s is %s: it has %" PRId64 " bytes, not %" PRId64,
                    path, file_bytes < whole_bytes ? "cut off" : "damaged", file_bytes, whole_bytes);
    }
    return TRAINRT_OK;
}

static trainrt_status read_text(checkpoint_reader *reader, trainrt_error *error)
{
    const file_header *header = &reader->header;
    int64_t bytes = header->note_bytes + header->index_bytes;
    reader->text = NEW_ARRAY(char, bytes);
    if (reader->text == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    TRY(take(reader, reader->text, bytes, error));
    const char *index = reader->text + header->note_bytes;
    if (text_checksum(header, reader->text, index) != header->text_checksum ||
        reader->text[header->note_bytes - 1] != '\0' || reader->text[bytes - 1] != '\0') {
        return fail_as_damaged(reader, "note or index", error);
    }
    reader->contents = (checkpoint_contents){header->version, header->steps,       reader->text,
                                             index,           header->index_bytes, header->data_bytes};
    return TRAINRT_OK;
}

static trainrt_status open_file(checkpoint_reader *reader, trainrt_error *error)
{
    data_stream *stream = &reader->stream;
    struct stat file;
    /* Opening a pipe would otherwise wait for a writer. */
    stream->descriptor = open(stream->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (stream->descriptor < 0 || fstat(stream->descriptor, &file) != 0) {
        trainrt_status status = errno == ENOENT ? TRAINRT_INVALID : TRAINRT_IO_ERROR;
        return FAIL(error, status, "cannot read %s: %s", stream->path, strerror(errno));
    }
    if (!S_ISREG(file.st_mode)) {
        return FAIL(error, TRAINRT_INVALID, "cannot read %s: it is not a regular file", stream->path);
    }
    TRY(read_header(reader, file.st_size, error));
    TRY(read_text(reader, error));
    begin_data(stream, &reader->header);
    return TRAINRT_OK;
}

trainrt_status checkpoint_reader_create(const char *path, checkpoint_reader **reader, trainrt_error *error)
{
    checkpoint_reader *made = NEW(checkpoint_reader);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    made->stream = (data_stream){.path = path, .descriptor = -1, .hash = XXH3_createState()};
    trainrt_status status = made->stream.hash != NULL ? open_file(made, error) : FAIL_OUT_OF_MEMORY(error);
    if (status != TRAINRT_OK) {
        checkpoint_reader_destroy(made);
        return status;
    }
    *reader = made;
    return TRAINRT_OK;
}

const checkpoint_contents *checkpoint_reader_contents(const checkpoint_reader *reader)
{
    return &reader->contents;
}

trainrt_status checkpoint_reader_read(checkpoint_reader *reader, void *data, int64_t bytes,
                                      trainrt_error *error)
{
    data_stream *stream = &reader->stream;
    TRY(take(reader, data, bytes, error));
    XXH3_64bits_update(stream->hash, data, (size_t)bytes);
    if (stream->offset - stream->window_offset >= WINDOW_BYTES) {
        posix_fadvise(stream->descriptor, 0, stream->offset, POSIX_FADV_DONTNEED);
        stream->window_offset = stream->offset;
    }
    return TRAINRT_OK;
}

trainrt_status checkpoint_reader_verify(checkpoint_reader *reader, void *piece, trainrt_error *error)
{
    data_stream *stream = &reader->stream;
    int64_t end_offset = data_offset(&reader->header) + reader->header.data_bytes;
    while (stream->offset < end_offset) {
        TRY(checkpoint_reader_read(reader, piece,
                                   size_min(end_offset - stream->offset, CHECKPOINT_PIECE_BYTES), error));
    }
    uint64_t checksum;
    TRY(take(reader, &checksum, CHECKSUM_BYTES, error));
    if (checksum != XXH3_64bits_digest(stream->hash)) {
        return fail_as_damaged(reader, "tensors", error);
    }
    begin_data(stream, &reader->header);
    return TRAINRT_OK;
}

void checkpoint_reader_destroy(checkpoint_reader *reader)
{
    if (reader == NULL) {
        return;
    }
    close_stream(&reader->stream);
    memory_free(reader->text);
    memory_free(reader);
}
