/* Writes tables. Names come from users' files, so no text is ever written as it is. */
#include "study/report/table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"

static trainrt_status make_row(const data_table *self, int64_t index, trainrt_fields *made,
                               trainrt_error *error)
{
    made->count = 0;
    return self->make(self->source, index, made, error);
}

/* ---- JSON ---- */

trainrt_status table_write_json(json_writer *writer, const data_table *self, trainrt_error *error)
{
    trainrt_fields made = {.count = 0};
    json_write_open(writer, self->name, '{');
    json_write_open(writer, "rows", '[');
    for (int64_t index = 0; index < self->count; index++) {
        TRY(make_row(self, index, &made, error));
        json_write_break(writer);
        json_write_open(writer, NULL, '[');
        for (int32_t i = 0; i < made.count; i++) {
            json_write_field(writer, NULL, &made.items[i], TABLE_DIGITS);
        }
        json_write_close(writer, ']');
    }
    json_write_close(writer, ']');
    json_write_break(writer);
    json_write_open(writer, "columns", '[');
    for (int32_t i = 0; i < made.count; i++) {
        json_write_string(writer, NULL, made.items[i].name);
    }
    json_write_close(writer, ']');
    json_write_close(writer, '}');
    return TRAINRT_OK;
}

/* ---- CSV ---- */

/* Spreadsheets skip white space before a formula. Some split a line at semicolons and tabs, so a text with
 * those is quoted too. */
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

static void write_csv_line(FILE *stream, const trainrt_fields *line, bool is_header)
{
    for (const trainrt_field *each = line->items; each < line->items + line->count; each++) {
        fputs(each > line->items ? "," : "", stream);
        if (is_header || each->kind == TRAINRT_FIELD_TEXT) {
            write_csv_text(stream, is_header ? each->name : each->text);
        } else if (each->kind == TRAINRT_FIELD_INTEGER) {
            fprintf(stream, "%" PRId64, each->integer);
        } else if (isfinite(each->number)) {
            fprintf(stream, "%.*g", TABLE_DIGITS, each->number);
        }
    }
    fputc('\n', stream);
}

static trainrt_status write_csv(FILE *stream, const void *source, trainrt_error *error)
{
    const data_table *self = source;
    trainrt_fields made;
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
