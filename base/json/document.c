/* Reads and writes the project's own JSON files, a record at a time. */
#include "base/json/document.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/json/reader.h"
#include "base/text.h"

/* ---- Reading ---- */

typedef struct {
    const char *format;
    const json_list_reader *lists;
    int32_t list_count;
    json_t *head;
    int64_t list_bytes;
    int64_t record_count;
    const json_list_reader *list; /* that is being read, or NULL if its records are dropped */
    int64_t index;                /* of its next record */
} document_loader;

static void add_place(const char *path, json_place place, trainrt_error *error)
{
    error_add_context(error, "%s: line %" PRId64 ", column %" PRId64, path, place.line, place.column);
}

static void explain(const json_fault *fault, trainrt_error *error)
{
    if (fault->kind == JSON_FAULT_FILE_TOO_LONG) {
        error_set(error, TRAINRT_INVALID, "%s: it holds more than the limit of %s of JSON", fault->path,
                  size_format(JSON_DOCUMENT_BYTES).text);
        return;
    }
    if (fault->kind == JSON_FAULT_TOO_LONG) {
        error_set(error, TRAINRT_INVALID, "this value is longer than the limit of %s",
                  size_format(JSON_DOCUMENT_RECORD_BYTES).text);
    } else if (fault->kind == JSON_FAULT_TOO_DEEP) {
        error_set(error, TRAINRT_INVALID, "this value is deeper than the limit of %d levels",
                  JSON_PARSER_MAX_DEPTH);
    } else {
        error_set(error, TRAINRT_INVALID, "%s", fault->cause);
    }
    add_place(fault->path, fault->place, error);
}

static const json_rules document_rules = {.file_bytes = JSON_DOCUMENT_BYTES,
                                          .value_bytes = JSON_DOCUMENT_RECORD_BYTES,
                                          .python_numbers = JSON_NUMBERS_BLANKED_FLOATS,
                                          .explain = explain};

static trainrt_status in_file(const char *path, trainrt_status status, trainrt_error *error)
{
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", path);
    }
    return status;
}

static trainrt_status visit_record(json_stream *stream, const json_t *key, void *context,
                                   trainrt_error *error)
{
    (void)key;
    document_loader *self = context;
    if (++self->record_count > JSON_DOCUMENT_RECORDS) {
        return FAIL(error, TRAINRT_INVALID, "%s: its lists hold more than the limit of %d records",
                    stream->path, JSON_DOCUMENT_RECORDS);
    }
    json_t *record;
    TRY(json_stream_value(stream, &record, error));
    const json_list_reader *list = self->list;
    trainrt_status status = TRAINRT_OK;
    if (list) {
        status = json_is_object(record) || list->is_only_a_hint
                     ? list->read(record, list->target, error)
                     : FAIL(error, TRAINRT_INVALID, "it is not an object");
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s: %s[%" PRId64 "]", stream->path, list->key, self->index);
        }
    }
    self->index++;
    json_decref(record);
    return status;
}

/* Until the end of the file, what is missing may still come. */
static trainrt_status check_format(const document_loader *self, json_field_need need, trainrt_error *error)
{
    const char *found = json_string_value(json_object_get(self->head, "format"));
    if (!found) {
        return need == JSON_OPTIONAL
                   ? TRAINRT_OK
                   : FAIL(error, TRAINRT_INVALID, "it is not a %s file: it has no \"format\"", self->format);
    }
    if (!text_equal(found, self->format)) {
        return FAIL(error, TRAINRT_INVALID, "its \"format\" is \"%.60s\", not \"%s\"", found, self->format);
    }
    int64_t version = 1;
    TRY(json_field_whole(self->head, "version", need, &version, error));
    int64_t newest = 1;
    for (int32_t i = 0; i < self->list_count; i++) {
        newest = size_max(newest, self->lists[i].since_version);
    }
    if (version < 1 || version > newest) {
        return FAIL(error, TRAINRT_INVALID, "its \"version\" is %" PRId64 ", and only %s%" PRId64 " is known",
                    version, newest > 1 ? "1 to " : "", newest);
    }
    return TRAINRT_OK;
}

static trainrt_status read_list(json_stream *stream, document_loader *self, trainrt_error *error)
{
    TRY(in_file(stream->path, check_format(self, JSON_OPTIONAL, error), error));
    int64_t first = stream->offset;
    self->index = 0;
    TRY(json_stream_visit(stream, '[', visit_record, self, error));
    self->list_bytes += stream->offset - first;
    return TRAINRT_OK;
}

static trainrt_status visit_field(json_stream *stream, const json_t *name, void *context,
                                  trainrt_error *error)
{
    document_loader *self = context;
    const char *key = json_string_value(name);
    self->list = NULL;
    for (int32_t i = 0; i < self->list_count; i++) {
        self->list = text_equal(key, self->lists[i].key) ? &self->lists[i] : self->list;
    }
    if (self->list && json_object_get(self->head, key)) {
        return FAIL(error, TRAINRT_INVALID, "%s: it has \"%s\" twice", stream->path, key);
    }
    int next;
    json_t *value = NULL;
    TRY(json_stream_peek(stream, &next, error));
    TRY(next == '[' ? read_list(stream, self, error) : json_stream_value(stream, &value, error));
    if (json_object_set_new(self->head, key, value ? value : json_array()) != 0) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (stream->offset - self->list_bytes > JSON_DOCUMENT_RECORD_BYTES) {
        error_set(error, TRAINRT_INVALID, "the fields outside the lists are longer than the limit of %s",
                  size_format(JSON_DOCUMENT_RECORD_BYTES).text);
        add_place(stream->path, stream->place, error);
        return TRAINRT_INVALID;
    }
    return TRAINRT_OK;
}

static trainrt_status check_head(const document_loader *self, trainrt_error *error)
{
    TRY(check_format(self, JSON_REQUIRED, error));
    for (const json_list_reader *list = self->lists; list < self->lists + self->list_count; list++) {
        const json_t *found = NULL;
        if (!list->is_only_a_hint) {
            TRY(json_field_list(self->head, list->key, list->need, &found, error));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_document(json_stream *stream, const char *path, document_loader *self,
                                    trainrt_error *error)
{
    TRY(json_stream_open(stream, path, &document_rules, error));
    TRY(json_stream_visit(stream, '{', visit_field, self, error));
    TRY(json_stream_end(stream, error));
    return in_file(path, check_head(self, error), error);
}

trainrt_status json_document_load(const char *path, const char *format, const json_list_reader *lists,
                                  int32_t list_count, json_record_reader *read_head, void *target,
                                  trainrt_error *error)
{
    document_loader self = {format, lists, list_count, .head = json_object()};
    if (!self.head) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    json_stream stream;
    trainrt_status status = read_document(&stream, path, &self, error);
    json_stream_release(&stream);
    if (status == TRAINRT_OK) {
        status = in_file(path, read_head(self.head, target, error), error);
    }
    json_decref(self.head);
    return status;
}

/* ---- Writing ---- */

typedef struct {
    file_writer *file;
    byte_list text; /* of the latest record */
} document_saver;

static trainrt_status write_text(document_saver *self, const char *text, trainrt_error *error)
{
    return file_writer_write(self->file, text, (int64_t)strlen(text), error);
}

/* Takes the reference. */
static trainrt_status write_record(document_saver *self, json_t *record, size_t jansson_flags,
                                   trainrt_error *error)
{
    self->text.count = 0;
    trainrt_status status = json_write_tree(&self->text, record, jansson_flags, error);
    json_decref(record);
    return status == TRAINRT_OK ? file_writer_write(self->file, self->text.items, self->text.count, error)
                                : status;
}

static trainrt_status write_list(document_saver *self, const json_list_writer *list, const void *source,
                                 trainrt_error *error)
{
    TRY(write_text(self, ",\n\"", error));
    TRY(write_text(self, list->key, error));
    TRY(write_text(self, "\": [", error));
    for (int32_t i = 0; i < list->count; i++) {
        TRY(write_text(self, i ? ",\n " : "\n ", error));
        TRY(write_record(self, list->make(source, i), 0, error));
    }
    return write_text(self, "]", error);
}

static trainrt_status write_document(document_saver *self, json_t *head, const json_list_writer *lists,
                                     int32_t list_count, const void *source, trainrt_error *error)
{
    TRY(write_text(self, "{", error));
    TRY(write_record(self, json_incref(head), JSON_EMBED, error));
    for (int32_t i = 0; i < list_count; i++) {
        TRY(write_list(self, &lists[i], source, error));
    }
    TRY(write_text(self, "}\n", error));
    return file_writer_commit(self->file, error);
}

trainrt_status json_document_save(const char *path, json_t *head, const json_list_writer *lists,
                                  int32_t list_count, const void *source, trainrt_error *error)
{
    document_saver self = {0};
    trainrt_status status = file_writer_create(path, &self.file, error);
    if (status == TRAINRT_OK) {
        status = write_document(&self, head, lists, list_count, source, error);
    }
    file_writer_destroy(self.file);
    memory_free(self.text.items);
    json_decref(head);
    return status;
}
