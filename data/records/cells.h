/* Splits delimited text into rows of cells, with libcsv. */
#ifndef DATA_RECORDS_CELLS_H
#define DATA_RECORDS_CELLS_H

#include "base/token_list.h"
#include "data/files/source.h"

#define LARGEST_CELL_COUNT 16384

typedef struct {
    char delimiter;
    bool has_quotes;
    bool trims; /* spaces round a cell that is not quoted */
} table_dialect;

/* Line breaks within a cell are LF. */
typedef struct {
    int64_t line; /* at which the row begins, from 1 */
    int32_t count;
    byte_list text;
    token_list ends; /* of each cell, in `text` */
} cell_row;

text_span cell_at(const cell_row *row, int32_t index);

/* Setting `*stops` ends the visit without an error. */
typedef trainrt_status row_visitor(const cell_row *row, void *context, bool *stops, trainrt_error *error);
/* Visits the rows in which some cell is not blank. A refusal of its own names the file and the line. */
trainrt_status cells_visit(const data_source *file, table_dialect dialect, row_visitor *visit, void *context,
                           trainrt_error *error);

#endif
