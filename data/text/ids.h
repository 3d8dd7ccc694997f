/* Records that are tokens already: `input_ids`, with `labels` and masks beside them. */
#ifndef DATA_TEXT_IDS_H
#define DATA_TEXT_IDS_H

#include "data/records/form.h"
#include "data/text/rows.h"

/* Fills an empty row. */
trainrt_status ids_read(const data_record *record, token_row *row, trainrt_error *error);

#endif
