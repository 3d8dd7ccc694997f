/* Paths and JSON documents, on Jansson and the files of base/. */
#include "models/hub/files.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"

#define PIECE_BYTES (16 * KIB)

file_path path_join(const char *folder, const char *name)
{
    file_path path;
    size_t length = strlen(folder);
    snprintf(path.text, sizeof path.text, "%s%s%s", folder,
             length > 0 && folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool folder_has(const char *folder, const char *name)
{
    file_path path = path_join(folder, name);
    return is_file(path.text);
}

static bool starts_with(const char *text, int64_t bytes, const char *prefix)
{
    return (size_t)bytes >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

trainrt_status document_parse(const char *path, const char *text, int64_t bytes, size_t jansson_flags,
                              json_t **object, trainrt_error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    *object = NULL;
    if (starts_with(text, bytes, "\xff\xfe") || starts_with(text, bytes, "\xfe\xff") ||
        (bytes >= 2 && (text[0] == '\0') != (text[1] == '\0'))) {
        return FAIL(error, TRAINRT_INVALID, "%s is UTF-16 text; save it as UTF-8", path);
    }
    size_t skipped = starts_with(text, bytes, byte_order_mark) ? strlen(byte_order_mark) : 0;
    json_error_t fault;
    json_t *document = json_loadb(text + skipped, (size_t)bytes - skipped, jansson_flags, &fault);
    if (!document) {
        /* Jansson leaves no message when some of its allocations fail. */
        if (!fault.text[0] || json_error_code(&fault) == json_error_out_of_memory) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        return FAIL(error, TRAINRT_INVALID, "%s is not valid JSON: line %d, column %d: %s", path, fault.line,
                    fault.column, fault.text);
    }
    if (!json_is_object(document)) {
        json_decref(document);
        return FAIL(error, TRAINRT_INVALID, "%s holds a JSON array where an object belongs", path);
    }
    *object = document;
    return TRAINRT_OK;
}

/* Reads into `*text`, which grows. */
static trainrt_status read_text(file_reader *reader, const char *path, char **text, int64_t *bytes,
                                trainrt_error *error)
{
    int32_t capacity = 0;
    for (int64_t read_bytes = PIECE_BYTES; read_bytes == PIECE_BYTES; *bytes += read_bytes) {
        if (*bytes >= LARGEST_DOCUMENT_BYTES) {
            return FAIL(error, TRAINRT_INVALID, "%s is too large: the limit for a model's JSON files is %s",
                        path, size_format(LARGEST_DOCUMENT_BYTES).text);
        }
        if (!RESERVE(*text, capacity, *bytes + PIECE_BYTES)) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        TRY(file_reader_read(reader, *text + *bytes, PIECE_BYTES, &read_bytes, error));
    }
    return TRAINRT_OK;
}

trainrt_status document_load(const char *path, json_t **object, trainrt_error *error)
{
    *object = NULL;
    file_reader *reader;
    TRY(file_reader_create(path, &reader, error));
    char *text = NULL;
    int64_t bytes = 0;
    trainrt_status status = read_text(reader, path, &text, &bytes, error);
    file_reader_destroy(reader);
    if (status == TRAINRT_OK) {
        status = document_parse(path, text, bytes, 0, object, error);
    }
    memory_free(text);
    return status;
}

static trainrt_status write_text(const char *path, const char *text, int64_t bytes, trainrt_error *error)
{
    file_writer *writer;
    TRY(file_writer_create(path, &writer, error));
    trainrt_status status = file_writer_write(writer, text, bytes, error);
    if (status == TRAINRT_OK) {
        status = file_writer_commit(writer, error);
    }
    file_writer_destroy(writer);
    return status;
}

trainrt_status document_save(const char *path, const json_t *object, trainrt_error *error)
{
    const size_t flags = JSON_INDENT(2) | JSON_REAL_PRECISION(15);
    size_t bytes = json_dumpb(object, NULL, 0, flags);
    char *text = bytes > 0 ? NEW_ARRAY(char, (int64_t)bytes + 1) : NULL;
    if (!text || json_dumpb(object, text, bytes, flags) != bytes) {
        memory_free(text);
        return FAIL_OUT_OF_MEMORY(error);
    }
    text[bytes] = '\n';
    trainrt_status status = write_text(path, text, (int64_t)bytes + 1, error);
    memory_free(text);
    return status;
}
