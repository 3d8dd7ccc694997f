/* Records: objects with named fields, from JSON, from a table's rows, or from Parquet and Arrow. */
#ifndef DATA_RECORDS_RECORD_H
#define DATA_RECORDS_RECORD_H

#include <jansson.h>

#include "data/samples/format.h"

typedef struct {
    json_t *fields;
    text_span json;     /* as the file spells it, with numbers that `fields` cannot hold; empty for a table */
    int64_t line;       /* or row, from 1 */
    bool has_only_text; /* as a table, whose lists, numbers and truths are all strings */
} data_record;

/* The record lasts for the call. The visitor puts the file and the line before its own refusals. */
typedef trainrt_status record_visitor(const data_record *record, void *context, trainrt_error *error);

typedef struct {
    trainrt_status (*recognize)(const data_origin *origin, bool *is_recognized, trainrt_error *error);
    trainrt_status (*visit)(const data_origin *origin, record_visitor *visit, void *context,
                            trainrt_error *error);
} record_format;

extern const record_format json_records;
extern const record_format table_records;
extern const record_format arrow_records;

#endif
