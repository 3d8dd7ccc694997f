/* Feeds libcsv, gathers the cells that it calls back with, and counts lines. */
#include "data/records/cells.h"

#include <csv.h>
#include <inttypes.h>

#include "data/files/json_files.h"

#define STRICT_OPTIONS (CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL)

typedef struct {
    const data_source *file;
    row_visitor *visit;
    void *context;
    trainrt_error *error;
    trainrt_status status; /* libcsv's callbacks cannot fail, so they leave it here */
    bool stops;
    cell_row row;
    int64_t inner_lines; /* that the row's cells hold */
    bool has_words;
    bool follows_return;
} splitter;

text_span cell_at(const cell_row *row, int32_t index)
{
    const int32_t *ends = row->ends.items;
    return span_between(span_of_list(&row->text), index > 0 ? ends[index - 1] : 0, ends[index]);
}

static trainrt_status refuse(const splitter *table, const char *cause)
{
    return FAIL(table->error, TRAINRT_INVALID, "%s:%" PRId64 ": %s", table->file->path, table->row.line,
                cause);
}

static trainrt_status add_cell(splitter *table, text_span cell)
{
    cell_row *row = &table->row;
    if (row->count == LARGEST_CELL_COUNT) {
        return refuse(table, "the row has more than the limit of 16,384 cells");
    }
    int32_t kept = row->text.count;
    TRY(byte_list_append(&row->text, cell, table->error));
    for (int64_t i = 0; i < cell.bytes; i++) {
        char byte = cell.start[i];
        if (byte != '\r' || i + 1 == cell.bytes || cell.start[i + 1] != '\n') {
            row->text.items[kept++] = (char)(byte == '\r' ? '\n' : byte);
            table->inner_lines += byte == '\r' || byte == '\n';
            table->has_words |= byte != ' ' && byte != '\t';
        }
    }
    row->text.count = kept;
    row->count++;
    return token_list_append(&row->ends, kept, table->error);
}

static void on_cell(void *text, size_t bytes, void *context)
{
    splitter *table = context;
    if (table->status == TRAINRT_OK && !table->stops) {
        table->status = add_cell(table, (text_span){text ? text : "", (int64_t)bytes});
    }
}

static void on_row_end(int terminator, void *context)
{
    splitter *table = context;
    cell_row *row = &table->row;
    if (table->status != TRAINRT_OK || table->stops) {
        return;
    }
    if (table->has_words) {
        table->status = table->visit(row, table->context, &table->stops, table->error);
    }
    bool completes_crlf = terminator == '\n' && table->follows_return && row->count == 0;
    row->line += table->inner_lines + !completes_crlf;
    row->count = row->text.count = row->ends.count = 0;
    table->inner_lines = 0;
    table->has_words = false;
    table->follows_return = terminator == '\r';
}

static int is_never_space(unsigned char byte)
{
    (void)byte;
    return 0;
}

static int is_blank(unsigned char byte)
{
    return byte == ' ';
}

/* libcsv's strict mode catches a quoted cell that goes on after its closing quote, which the lenient one
 * lets swallow the rows below. It also refuses a quote within an unquoted cell, as in 5" disk, which every
 * spreadsheet takes; so that one byte is parsed leniently. */
static trainrt_status parse_chunk(splitter *table, struct csv_parser *parser, text_span chunk)
{
    while (chunk.bytes > 0) {
        chunk = span_from(
            chunk, (int64_t)csv_parse(parser, chunk.start, (size_t)chunk.bytes, on_cell, on_row_end, table));
        if (table->status != TRAINRT_OK || table->stops || chunk.bytes == 0) {
            return table->status;
        }
        if (csv_error(parser) != CSV_EPARSE) {
            return FAIL_OUT_OF_MEMORY(table->error);
        }
        if (parser->quoted) {
            return refuse(table, "a quoted cell of this row goes on after its closing quote; within quotes, "
                                 "write each \" as \"\"");
        }
        csv_set_opts(parser, CSV_REPALL_NL);
        csv_parse(parser, chunk.start, 1, on_cell, on_row_end, table);
        csv_set_opts(parser, STRICT_OPTIONS);
        chunk = span_from(chunk, 1);
    }
    return TRAINRT_OK;
}

static trainrt_status parse_file(splitter *table, struct csv_parser *parser)
{
    for (int64_t offset = 0; offset < table->file->bytes && !table->stops; offset += DATA_CHUNK_BYTES) {
        char bytes[DATA_CHUNK_BYTES];
        text_span chunk = {bytes, size_min(table->file->bytes - offset, DATA_CHUNK_BYTES)};
        TRY(data_source_read(table->file, bytes, chunk.bytes, offset, table->error));
        TRY(parse_chunk(table, parser, chunk));
        if (!table->stops && table->row.text.count + (int64_t)parser->entry_pos > LARGEST_RECORD_BYTES) {
            return refuse(table, "the row is longer than the limit of 8 MiB; is a quote not closed?");
        }
    }
    if (!table->stops && csv_fini(parser, on_cell, on_row_end, table) != 0) {
        return refuse(table, "a quote in this row is never closed");
    }
    return table->status;
}

trainrt_status cells_visit(const data_source *file, table_dialect dialect, row_visitor *visit, void *context,
                           trainrt_error *error)
{
    splitter table = {.file = file, .visit = visit, .context = context, .error = error, .row.line = 1};
    struct csv_parser parser;
    csv_init(&parser, STRICT_OPTIONS);
    csv_set_delim(&parser, (unsigned char)dialect.delimiter);
    /* UTF-8 has no byte 0xff. */
    csv_set_quote(&parser, dialect.has_quotes ? '"' : UINT8_MAX);
    csv_set_space_func(&parser, dialect.trims ? is_blank : is_never_space);
    csv_set_blk_size(&parser, DATA_CHUNK_BYTES);
    trainrt_status status = parse_file(&table, &parser);
    csv_free(&parser);
    memory_free(table.row.text.items);
    memory_free(table.row.ends.items);
    return status;
}
