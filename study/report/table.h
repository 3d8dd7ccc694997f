/* Tables whose rows are fields, written as CSV or as JSON, and the files that they go to. */
#ifndef STUDY_REPORT_TABLE_H
#define STUDY_REPORT_TABLE_H

#include <stdio.h>

#include "job/events/fields.h"

/* Of the numbers in tables. More would only make the files larger. */
#define TABLE_DIGITS 10

/* Fills an empty row. All rows of a table have the same names in the same order. A number that is not finite
 * stands for no value. */
typedef trainrt_status row_maker(const void *source, int64_t index, trainrt_fields *made,
                                 trainrt_error *error);

typedef struct {
    const char *name;
    int64_t count;
    row_maker *make;
    const void *source;
} data_table;

/* Text that a spreadsheet would take for a formula gets a ' before it. */
trainrt_status table_save_csv(const data_table *self, const char *path, trainrt_error *error);
/* As `"name": {"columns": [...], "rows": [[...], ...]}`. */
trainrt_status table_write_json(json_writer *writer, const data_table *self, trainrt_error *error);

typedef trainrt_status content_writer(FILE *stream, const void *source, trainrt_error *error);
/* Replaces the file atomically with what `write` prints, which need not check its calls to stdio. */
trainrt_status save_content(const char *path, content_writer *write, const void *source,
                            trainrt_error *error);

#endif
