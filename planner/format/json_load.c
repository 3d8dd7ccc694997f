/* Reads a JSON document in one pass. Jansson's trees take ten to eighty times the bytes of their text, so
 * only the outer object and its lists are walked here, and each value within them is parsed on its own. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "planner/format/json_file.h"

#define WINDOW_BYTES (2 * LARGEST_JSON_RECORD_BYTES)
#define END_OF_FILE (-1)
/* Jansson may stop this far before the end of a text that is cut within a character. */
#define LONGEST_CHARACTER_BYTES 4

typedef struct {
    const char *path;
    const char *format;
    const list_reader *lists;
    int32_t list_count;
    trainrt_error *error;
    json_t *head;
    int64_t list_bytes;
    int64_t record_count;

    file_reader *file;
    bool has_ended;
    char *window; /* with a zero after its end */
    int64_t next; /* in the window, as is `end` */
    int64_t end;
    int64_t taken_bytes;
    int64_t line; /* of the next byte, from 1 */
    int64_t column;
} json_loader;

static trainrt_status fail_at(const json_loader *self, int64_t line, int64_t column, const char *fault)
{
    return FAIL(self->error, TRAINRT_INVALID, "%s: line %" PRId64 ", column %" PRId64 ": %s", self->path,
                line, column, fault);
}

static trainrt_status in_file(const json_loader *self, trainrt_status status)
{
    if (status != TRAINRT_OK) {
        error_add_context(self->error, "%s", self->path);
    }
    return status;
}

/* Afterwards the window holds the longest record, or the rest of the file. */
static trainrt_status fill(json_loader *self)
{
    int64_t kept = self->end - self->next;
    if (self->has_ended || kept >= LARGEST_JSON_RECORD_BYTES) {
        return TRAINRT_OK;
    }
    memmove(self->window, self->window + self->next, (size_t)kept);
    int64_t bytes;
    TRY(file_reader_read(self->file, self->window + kept, WINDOW_BYTES - kept, &bytes, self->error));
    self->next = 0;
    self->end = kept + bytes;
    self->window[self->end] = '\0';
    self->has_ended = self->end < WINDOW_BYTES;
    if (self->taken_bytes + self->end > LARGEST_JSON_BYTES) {
        return FAIL(self->error, TRAINRT_INVALID, "%s: it holds more than the limit of %s of JSON",
                    self->path, size_format(LARGEST_JSON_BYTES).text);
    }
    return TRAINRT_OK;
}

static void advance(json_loader *self, int64_t bytes)
{
    const char *text = self->window + self->next;
    int64_t line = self->line;
    int64_t column = self->column;
    for (int64_t i = 0; i < bytes; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + ((text[i] & 0xc0) != 0x80);
    }
    self->line = line;
    self->column = column;
    self->next += bytes;
    self->taken_bytes += bytes;
}

/* Skips white space, and gives the next byte without taking it. */
static trainrt_status peek(json_loader *self, int *next)
{
    for (int64_t blanks = 1; blanks > 0; advance(self, blanks)) {
        TRY(fill(self));
        const char *text = self->window + self->next;
        for (blanks = 0;
             text[blanks] == ' ' || text[blanks] == '\n' || text[blanks] == '\r' || text[blanks] == '\t';) {
            blanks++;
        }
    }
    *next = self->next < self->end ? (unsigned char)self->window[self->next] : END_OF_FILE;
    return TRAINRT_OK;
}

static trainrt_status expect(json_loader *self, char wanted)
{
    int next;
    TRY(peek(self, &next));
    if (next != wanted) {
        char fault[64] = "";
        text_append(fault, sizeof fault, "%s where the JSON needs '%c'",
                    next == END_OF_FILE ? "the file ends" : "something else stands", wanted);
        return fail_at(self, self->line, self->column, fault);
    }
    advance(self, 1);
    return TRAINRT_OK;
}

static trainrt_status take_value(json_loader *self, json_t **value)
{
    int next;
    TRY(peek(self, &next));
    json_error_t fault;
    int64_t bytes = size_min(self->end - self->next, LARGEST_JSON_RECORD_BYTES);
    *value = json_loadb(self->window + self->next, (size_t)bytes, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK,
                        &fault);
    if (*value) {
        advance(self, fault.position);
        return TRAINRT_OK;
    }
    /* Jansson leaves no message when some of its allocations fail. */
    if (!fault.text[0] || json_error_code(&fault) == json_error_out_of_memory) {
        return FAIL_OUT_OF_MEMORY(self->error);
    }
    if (fault.position > LARGEST_JSON_RECORD_BYTES - LONGEST_CHARACTER_BYTES) {
        return fail_at(self, self->line, self->column, "this value is longer than the limit of 1 MiB");
    }
    if (json_error_code(&fault) == json_error_stack_overflow) {
        return fail_at(self, self->line, self->column, "this value is deeper than the limit of 2048 levels");
    }
    return fail_at(self, self->line + fault.line - 1, fault.column + (fault.line > 1 ? 0 : self->column - 1),
                   fault.text);
}

/* Takes the comma before a member, or the bracket after the last. */
static trainrt_status find_member(json_loader *self, char closing, bool is_first, bool *is_found)
{
    int next;
    TRY(peek(self, &next));
    *is_found = next != closing && next != END_OF_FILE;
    if (!*is_found) {
        return expect(self, closing);
    }
    return is_first ? TRAINRT_OK : expect(self, ',');
}

static trainrt_status hand_over(const json_loader *self, const list_reader *list, const json_t *record,
                                int64_t index)
{
    trainrt_status status = json_is_object(record) || list->is_only_a_hint
                                ? list->read(record, list->target, self->error)
                                : FAIL(self->error, TRAINRT_INVALID, "it is not an object");
    if (status != TRAINRT_OK) {
        error_add_context(self->error, "%s: %s[%" PRId64 "]", self->path, list->key, index);
    }
    return status;
}

/* With NULL, the records are dropped. */
static trainrt_status read_list(json_loader *self, const list_reader *list)
{
    TRY(expect(self, '['));
    for (int64_t index = 0;; index++) {
        bool is_found;
        TRY(find_member(self, ']', index == 0, &is_found));
        if (!is_found) {
            return TRAINRT_OK;
        }
        if (++self->record_count > MOST_JSON_RECORDS) {
            return FAIL(self->error, TRAINRT_INVALID, "%s: its lists hold more than the limit of %d records",
                        self->path, MOST_JSON_RECORDS);
        }
        json_t *record;
        TRY(take_value(self, &record));
        trainrt_status status = list ? hand_over(self, list, record, index) : TRAINRT_OK;
        json_decref(record);
        TRY(status);
    }
}

/* Until the end of the file, what is missing may still come. */
static trainrt_status check_format(const json_loader *self, field_need need)
{
    const char *found = json_string_value(json_object_get(self->head, "format"));
    if (!found) {
        return need == FIELD_OPTIONAL ? TRAINRT_OK
                                      : FAIL(self->error, TRAINRT_INVALID,
                                             "it is not a %s file: it has no \"format\"", self->format);
    }
    if (!text_equal(found, self->format)) {
        return FAIL(self->error, TRAINRT_INVALID, "its \"format\" is \"%.60s\", not \"%s\"", found,
                    self->format);
    }
    int64_t version = 1;
    TRY(field_whole(self->head, "version", need, &version, self->error));
    if (version != 1) {
        return FAIL(self->error, TRAINRT_INVALID, "its \"version\" is %" PRId64 ", and only 1 is known",
                    version);
    }
    return TRAINRT_OK;
}

static trainrt_status read_field(json_loader *self, const char *key)
{
    const list_reader *list = NULL;
    for (int32_t i = 0; i < self->list_count; i++) {
        list = text_equal(key, self->lists[i].key) ? &self->lists[i] : list;
    }
    if (list && json_object_get(self->head, key)) {
        return in_file(self, FAIL(self->error, TRAINRT_INVALID, "it has \"%s\" twice", key));
    }
    int next;
    json_t *value;
    TRY(expect(self, ':'));
    TRY(peek(self, &next));
    if (next == '[') {
        TRY(in_file(self, check_format(self, FIELD_OPTIONAL)));
        int64_t before_bytes = self->taken_bytes;
        TRY(read_list(self, list));
        self->list_bytes += self->taken_bytes - before_bytes;
        value = json_array();
    } else {
        TRY(take_value(self, &value));
    }
    return json_object_set_new(self->head, key, value) == 0 ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(self->error);
}

static trainrt_status read_fields(json_loader *self)
{
    TRY(expect(self, '{'));
    for (bool is_first = true;; is_first = false) {
        bool is_found;
        TRY(find_member(self, '}', is_first, &is_found));
        if (!is_found) {
            return TRAINRT_OK;
        }
        json_t *key;
        TRY(take_value(self, &key));
        trainrt_status status = json_is_string(key)
                                    ? read_field(self, json_string_value(key))
                                    : fail_at(self, self->line, self->column, "a key is not a string");
        json_decref(key);
        TRY(status);
        if (self->taken_bytes - self->list_bytes > LARGEST_JSON_RECORD_BYTES) {
            return fail_at(self, self->line, self->column,
                           "the fields outside the lists are longer than the limit of 1 MiB");
        }
    }
}

static trainrt_status skip_byte_order_mark(json_loader *self)
{
    TRY(fill(self));
    const char *start = self->window;
    if (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0 ||
        (self->end >= 2 && (start[0] == '\0') != (start[1] == '\0'))) {
        return FAIL(self->error, TRAINRT_INVALID, "%s is UTF-16 text; save it as UTF-8", self->path);
    }
    self->next = memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return TRAINRT_OK;
}

static trainrt_status read_document(json_loader *self)
{
    int next;
    TRY(skip_byte_order_mark(self));
    TRY(read_fields(self));
    TRY(peek(self, &next));
    if (next != END_OF_FILE) {
        return fail_at(self, self->line, self->column, "something follows the end of the JSON");
    }
    TRY(in_file(self, check_format(self, FIELD_REQUIRED)));
    for (const list_reader *list = self->lists; list < self->lists + self->list_count; list++) {
        const json_t *found = NULL;
        if (!list->is_only_a_hint) {
            TRY(in_file(self, field_list(self->head, list->key, list->need, &found, self->error)));
        }
    }
    return TRAINRT_OK;
}

trainrt_status json_file_load(const char *path, const char *format, const list_reader *lists,
                              int32_t list_count, record_reader *read_head, void *target,
                              trainrt_error *error)
{
    json_loader self = {path, format, lists, list_count, error, .line = 1, .column = 1};
    TRY(file_reader_create(path, &self.file, error));
    self.head = json_object();
    self.window = NEW_ARRAY(char, WINDOW_BYTES + 1);
    trainrt_status status = self.head && self.window ? read_document(&self) : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        status = in_file(&self, read_head(self.head, target, error));
    }
    memory_free(self.window);
    json_decref(self.head);
    file_reader_destroy(self.file);
    return status;
}
