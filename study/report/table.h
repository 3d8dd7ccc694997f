/* Tables of named cells, written as CSV or as JSON, and the files that they go to. */
#ifndef STUDY_REPORT_TABLE_H
#define STUDY_REPORT_TABLE_H

#include <stdbool.h>
#include <stdio.h>

#include "trainrt.h"

#define MOST_CELLS 64

typedef enum { CELL_TEXT, CELL_INTEGER, CELL_NUMBER } cell_type;

/* It borrows its strings. A number that is not finite stands for no value. */
typedef struct {
    const char *key;
    cell_type type;
    const char *text;
    int64_t integer;
    double number;
} cell;

typedef struct {
    cell cells[MOST_CELLS];
    int32_t count;
} table_row;

void row_text(table_row *self, const char *key, const char *text);
void row_integer(table_row *self, const char *key, int64_t integer);
void row_number(table_row *self, const char *key, double number);
/* As one JSON object. */
void row_write_json(FILE *stream, const table_row *self);
/* Adds the cells that have a value to an event that has begun. */
void row_add_to_event(const table_row *self);

/* Fills an empty row. All rows of a table have the same keys in the same order. */
typedef trainrt_status row_maker(const void *source, int64_t index, table_row *made, trainrt_error *error);

typedef struct {
    const char *name;
    int64_t count;
    row_maker *make;
    const void *source;
} data_table;

/* Text that a spreadsheet would take for a formula gets a ' before it. */
trainrt_status table_save_csv(const data_table *self, const char *path, trainrt_error *error);
/* As `"name": {"columns": [...], "rows": [[...], ...]}`. */
trainrt_status table_write_json(FILE *stream, const data_table *self, trainrt_error *error);

typedef trainrt_status content_writer(FILE *stream, const void *source, trainrt_error *error);
/* Replaces the file atomically with what `write` prints, which need not check its calls to stdio. */
trainrt_status save_content(const char *path, content_writer *write, const void *source,
                            trainrt_error *error);

#endif
