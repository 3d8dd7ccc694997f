/* Records as the rows of a CSV or TSV table. The delimiter is the one under which the header names the most
 * known columns. The header is the first row, unless that has the look of a title above one. */
#include <inttypes.h>

#include "base/text.h"
#include "base/unicode.h"
#include "data/files/folder.h"
#include "data/records/cells.h"
#include "data/records/form.h"

#define HEADER_SEARCH_ROWS 20

typedef struct {
    table_dialect dialect;
    int64_t line; /* 0 if the file has no row */
    int32_t cells;
    int32_t filled_cells;
    int32_t known_cells;
} table_header;

typedef struct {
    const data_columns *columns;
    table_dialect dialect;
    int rows_left;
    int64_t last_line;
    table_header best; /* under this dialect */
} header_search;

typedef struct {
    const char *path;
    int64_t header_line;
    json_t *names; /* of the columns; "" for one without */
    record_visitor *visit;
    void *context;
} table_reader;

static text_span trimmed(text_span cell)
{
    bool is_valid = utf8_valid_bytes(cell) == cell.bytes;
    return is_valid ? span_trim_end(span_trim_start(cell, unicode_is_space), unicode_is_space) : cell;
}

static trainrt_status consider_header(const cell_row *row, void *context, bool *stops, trainrt_error *error)
{
    (void)error;
    header_search *search = context;
    table_header header = {search->dialect, row->line, .cells = row->count};
    for (int32_t i = 0; i < row->count; i++) {
        header.filled_cells += trimmed(cell_at(row, i)).bytes > 0;
        header.known_cells += form_knows_column(search->columns, trimmed(cell_at(row, i)));
        /* A header of "prompt, completion" was typed, and so will the rows have a space after each comma. */
        header.dialect.trims |= i > 0 && span_begins_with(cell_at(row, i), span_of_text(" "));
    }
    const table_header *best = &search->best;
    /* A row of data may by chance hold known words, but it is as wide as the header, and follows it at once.
     */
    bool is_below_title = header.cells > best->cells ||
                          (best->filled_cells == 1 && header.filled_cells > 1) ||
                          (best->known_cells == 0 && header.line > search->last_line + 1);
    if (best->line == 0 || (header.known_cells > best->known_cells && is_below_title)) {
        search->best = header;
    }
    search->last_line = row->line;
    *stops = --search->rows_left == 0;
    return TRAINRT_OK;
}

static bool is_named_tsv(const data_origin *origin)
{
    return path_has_extension(origin->path, ".tsv") || path_has_extension(origin->path, ".tab");
}

static bool is_named_table(const data_origin *origin)
{
    return is_named_tsv(origin) || path_has_extension(origin->path, ".csv");
}

static trainrt_status find_header(const data_origin *origin, table_header *header, trainrt_error *error)
{
    *header = (table_header){.dialect = {',', .has_quotes = true}};
    for (const char *delimiter = is_named_tsv(origin) ? "\t,;|" : ",;\t|"; *delimiter; delimiter++) {
        header_search search = {&origin->context->options->columns,
                                .dialect = {*delimiter, .has_quotes = true}};
        search.rows_left = is_named_table(origin) ? HEADER_SEARCH_ROWS : 1;
        trainrt_status status = cells_visit(origin->file, search.dialect, consider_header, &search, error);
        /* Quotes make no sense under a wrong delimiter. Under the right one, reading will say so. */
        TRY(status == TRAINRT_INVALID ? TRAINRT_OK : status);
        if (search.best.known_cells > header->known_cells ||
            (search.best.known_cells == header->known_cells && search.best.cells > header->cells)) {
            *header = search.best;
        }
    }
    return TRAINRT_OK;
}

/* Excel saves "Unicode text" with tabs as .txt, and a pipe has no name. Prose has no such first line. */
static trainrt_status recognize_table(const data_origin *origin, bool *is_table, trainrt_error *error)
{
    bool may_be_table = origin->is_text && !origin->context->options->is_of_first_release;
    *is_table = may_be_table && is_named_table(origin);
    bool has_short_line = memchr(origin->head.start, '\n', (size_t)origin->head.bytes) ||
                          memchr(origin->head.start, '\r', (size_t)origin->head.bytes);
    if (may_be_table && !*is_table && has_short_line) {
        table_header header;
        TRY(find_header(origin, &header, error));
        *is_table = header.known_cells >= (form_names_columns(&origin->context->options->columns) ? 1 : 2);
    }
    return TRAINRT_OK;
}

typedef struct {
    int32_t cells;
    int64_t rows;
    bool is_even; /* all rows have that many cells */
} row_tally;

static trainrt_status count_row(const cell_row *row, void *context, bool *stops, trainrt_error *error)
{
    (void)error;
    row_tally *tally = context;
    tally->rows++;
    tally->is_even &= row->count == tally->cells;
    *stops = false;
    return TRAINRT_OK;
}

/* Spreadsheets quote the cells of a TSV, and scripts do not. Quotes are syntax if all of them can be, unless
 * they would join lines that each are a whole row. */
static trainrt_status settle_quotes(const data_source *file, table_header *header, trainrt_error *error)
{
    if (header->dialect.delimiter != '\t') {
        return TRAINRT_OK;
    }
    row_tally tallies[2]; /* without quotes, and with */
    trainrt_status status = TRAINRT_OK;
    for (int has_quotes = 0; has_quotes <= 1; has_quotes++) {
        tallies[has_quotes] = (row_tally){header->cells, .is_even = true};
        header->dialect.has_quotes = has_quotes;
        status = cells_visit(file, header->dialect, count_row, &tallies[has_quotes], error);
        TRY(status == TRAINRT_INVALID ? TRAINRT_OK : status);
    }
    bool joins_rows = header->cells > 1 && tallies[0].is_even && tallies[0].rows > tallies[1].rows;
    header->dialect.has_quotes = status == TRAINRT_OK && !joins_rows;
    return TRAINRT_OK;
}

static trainrt_status check_encoding(const cell_row *row, trainrt_error *error)
{
    for (int32_t i = 0; i < row->count; i++) {
        text_span cell = cell_at(row, i);
        int64_t valid_bytes = utf8_valid_bytes(cell);
        if (valid_bytes < cell.bytes) {
            return FAIL(
                error, TRAINRT_INVALID,
                "the byte 0x%02x is not UTF-8; save the table as UTF-8, which Excel calls \"CSV UTF-8\"",
                (unsigned char)cell.start[valid_bytes]);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_names(table_reader *reader, const cell_row *row, trainrt_error *error)
{
    for (int32_t i = 0; i < row->count; i++) {
        text_span name = trimmed(cell_at(row, i));
        if (json_array_append_new(reader->names, json_stringn(name.start, (size_t)name.bytes)) != 0) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    return TRAINRT_OK;
}

/* As it is where several tables were joined into one file. */
static bool repeats_header(const table_reader *reader, const cell_row *row)
{
    bool is_same = row->count > 1 && (size_t)row->count == json_array_size(reader->names);
    for (int32_t i = 0; i < row->count && is_same; i++) {
        text_span cell = trimmed(span_without_prefix(cell_at(row, i), UTF8_BYTE_ORDER_MARK));
        text_span name = span_of_json(json_array_get(reader->names, (size_t)i));
        is_same = cell.bytes == name.bytes && span_begins_with(cell, name);
    }
    return is_same;
}

static trainrt_status check_cell_count(const table_reader *reader, const cell_row *row, trainrt_error *error)
{
    int32_t columns = (int32_t)json_array_size(reader->names);
    int32_t named = columns;
    int32_t filled = row->count;
    while (named > 0 && json_string_length(json_array_get(reader->names, (size_t)named - 1)) == 0) {
        named--;
    }
    while (filled > 0 && trimmed(cell_at(row, filled - 1)).bytes == 0) {
        filled--;
    }
    if (filled > columns || row->count < named) {
        return FAIL(error, TRAINRT_INVALID,
                    "the row has %d cell%s, and the header in line %" PRId64
                    " has %d; a cell with a delimiter or a line break in it needs double quotes",
                    row->count, row->count == 1 ? "" : "s", reader->header_line, named);
    }
    return TRAINRT_OK;
}

static trainrt_status read_fields(const table_reader *reader, const cell_row *row, json_t *fields,
                                  trainrt_error *error)
{
    TRY(check_cell_count(reader, row, error));
    for (int32_t i = 0; i < row->count; i++) {
        const char *name = span_of_json(json_array_get(reader->names, (size_t)i)).start;
        text_span cell = cell_at(row, i);
        if (name[0] && json_object_get(fields, name)) {
            return FAIL(error, TRAINRT_INVALID, "two columns are named %s", name);
        }
        if (name[0] && json_object_set_new(fields, name, json_stringn(cell.start, (size_t)cell.bytes)) != 0) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_row(const cell_row *row, void *context, bool *stops, trainrt_error *error)
{
    table_reader *reader = context;
    *stops = false;
    if (row->line < reader->header_line) {
        return TRAINRT_OK;
    }
    trainrt_status status = check_encoding(row, error);
    data_record record = {.line = row->line, .has_only_text = true};
    if (status == TRAINRT_OK && row->line == reader->header_line) {
        status = read_names(reader, row, error);
    } else if (status == TRAINRT_OK && !repeats_header(reader, row)) {
        record.fields = json_object();
        status = record.fields ? read_fields(reader, row, record.fields, error) : FAIL_OUT_OF_MEMORY(error);
    }
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s:%" PRId64, reader->path, row->line);
    } else if (status == TRAINRT_OK && record.fields) {
        status = reader->visit(&record, reader->context, error);
    }
    json_decref(record.fields);
    return status;
}

static trainrt_status visit_table(const data_origin *origin, record_visitor *visit, void *context,
                                  trainrt_error *error)
{
    table_header header;
    TRY(find_header(origin, &header, error));
    TRY(settle_quotes(origin->file, &header, error));
    table_reader reader = {origin->path, header.line, json_array(), visit, context};
    trainrt_status status = reader.names ? cells_visit(origin->file, header.dialect, read_row, &reader, error)
                                         : FAIL_OUT_OF_MEMORY(error);
    json_decref(reader.names);
    return status;
}

const record_format table_records = {recognize_table, visit_table};
