/* The first look at a data file. */
#ifndef DATA_SAMPLES_FILE_KIND_H
#define DATA_SAMPLES_FILE_KIND_H

#include "data/samples/format.h"

/* Opens the origin's path, and sets its `file`, `head` and `is_text`. The caller destroys the file, after a
 * failure too. */
trainrt_status origin_open_file(data_origin *origin, char head[DATA_HEAD_BYTES], trainrt_error *error);

#endif
