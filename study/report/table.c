/* Writes tables. Names come from users' files, so no text is ever written as it is. */
#include "study/report/table.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "cli/output/event.h"

static void add_cell(table_row *self, cell added)
{
    assert(self->count < MOST_CELLS);
    self->cells[self->count++] = added;
}

void row_text(table_row *self, const char *key, const char *text)
{
    add_cell(self, (cell){key, CELL_TEXT, .text = text ? text : ""});
}

void row_integer(table_row *self, const char *key, int64_t integer)
{
    add_cell(self, (cell){key, CELL_INTEGER, .integer = integer});
}

void row_number(table_row *self, const char *key, double number)
{
    add_cell(self, (cell){key, CELL_NUMBER, .number = number});
}

static void write_quantity(FILE *stream, const cell *value, const char *absent)
{
    if (value->type == CELL_INTEGER) {
        fprintf(stream, "%" PRId64, value->integer);
    } else if (isfinite(value->number)) {
        fprintf(stream, "%.10g", value->number);
    } else {
        fputs(absent, stream);
    }
}

/* ---- JSON ---- */

static void write_json_value(FILE *stream, const cell *value)
{
    if (value->type == CELL_TEXT) {
        event_write_string(stream, value->text);
    } else {
        write_quantity(stream, value, "null");
    }
}

void row_write_json(FILE *stream, const table_row *self)
{
    fputc('{', stream);
    for (int32_t i = 0; i < self->count; i++) {
        fputs(i > 0 ? "," : "", stream);
        event_write_string(stream, self->cells[i].key);
        fputc(':', stream);
        write_json_value(stream, &self->cells[i]);
    }
    fputc('}', stream);
}

void row_add_to_event(const table_row *self)
{
    for (const cell *each = self->cells; each < self->cells + self->count; each++) {
        if (each->type == CELL_INTEGER) {
            event_integer(each->key, each->integer);
        } else if (each->type == CELL_NUMBER && isfinite(each->number)) {
            event_number(each->key, each->number);
        } else if (each->type == CELL_TEXT && each->text[0]) {
            event_text(each->key, each->text);
        }
    }
}

static trainrt_status make_row(const data_table *self, int64_t index, table_row *made, trainrt_error *error)
{
    made->count = 0;
    return self->make(self->source, index, made, error);
}

trainrt_status table_write_json(FILE *stream, const data_table *self, trainrt_error *error)
{
    table_row made = {.count = 0};
    fprintf(stream, "\"%s\":{\"rows\":[", self->name);
    for (int64_t index = 0; index < self->count; index++) {
        TRY(make_row(self, index, &made, error));
        fputs(index > 0 ? ",\n[" : "\n[", stream);
        for (int32_t i = 0; i < made.count; i++) {
            fputs(i > 0 ? "," : "", stream);
            write_json_value(stream, &made.cells[i]);
        }
        fputc(']', stream);
    }
    fputs("],\n\"columns\":[", stream);
    for (int32_t i = 0; i < made.count; i++) {
        fputs(i > 0 ? "," : "", stream);
        event_write_string(stream, made.cells[i].key);
    }
    fputs("]}", stream);
    return TRAINRT_OK;
}

/* ---- CSV ---- */

/* Spreadsheets skip white space before a formula. Some split at semicolons and tabs, so those are quoted too.
 */
static void write_csv_text(FILE *stream, const char *text)
{
    char first = text[strspn(text, " \t\r\n")];
    bool is_formula = (first && strchr("=+-@", first)) || text[0] == '\t' || text[0] == '\r';
    bool is_quoted = is_formula || strpbrk(text, "\",;\t\r\n");
    fputs(is_quoted ? "\"" : "", stream);
    fputs(is_formula ? "'" : "", stream);
    for (; *text; text++) {
        fputs(*text == '"' ? "\"" : "", stream);
        fputc(*text, stream);
    }
    fputs(is_quoted ? "\"" : "", stream);
}

static void write_csv_line(FILE *stream, const table_row *line, bool is_header)
{
    for (const cell *each = line->cells; each < line->cells + line->count; each++) {
        fputs(each > line->cells ? "," : "", stream);
        if (is_header || each->type == CELL_TEXT) {
            write_csv_text(stream, is_header ? each->key : each->text);
        } else {
            write_quantity(stream, each, "");
        }
    }
    fputc('\n', stream);
}

static trainrt_status write_csv(FILE *stream, const void *source, trainrt_error *error)
{
    const data_table *self = source;
    table_row made;
    for (int64_t index = 0; index < self->count; index++) {
        TRY(make_row(self, index, &made, error));
        if (index == 0) {
            write_csv_line(stream, &made, true);
        }
        write_csv_line(stream, &made, false);
    }
    return TRAINRT_OK;
}

trainrt_status table_save_csv(const data_table *self, const char *path, trainrt_error *error)
{
    return save_content(path, write_csv, self, error);
}

/* ---- Files ---- */

/* A stream that remembers its first failure. */
typedef struct {
    file_writer *writer;
    trainrt_error failure;
} file_stream;

static ssize_t pass_on(void *cookie, const char *data, size_t bytes)
{
    file_stream *self = cookie;
    if (self->failure.status == TRAINRT_OK) {
        file_writer_write(self->writer, data, (int64_t)bytes, &self->failure);
    }
    return (ssize_t)bytes;
}

static trainrt_status fill_file(file_stream *file, content_writer *write, const void *source,
                                trainrt_error *error)
{
    FILE *stream = fopencookie(file, "w", (cookie_io_functions_t){.write = pass_on});
    if (!stream) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = write(stream, source, error);
    fclose(stream);
    TRY(status);
    if (file->failure.status != TRAINRT_OK) {
        return FAIL(error, file->failure.status, "%s", file->failure.message);
    }
    return file_writer_commit(file->writer, error);
}

trainrt_status save_content(const char *path, content_writer *write, const void *source, trainrt_error *error)
{
    file_stream file = {0};
    TRY(file_writer_create(path, &file.writer, error));
    trainrt_status status = fill_file(&file, write, source, error);
    file_writer_destroy(file.writer);
    return status;
}
