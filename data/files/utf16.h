/* Text in UTF-16, as some Windows programs save it. */
#ifndef DATA_FILES_UTF16_H
#define DATA_FILES_UTF16_H

#include <stdbool.h>

#include "data/files/source.h"

/* Whether a file that begins with these bytes has UTF-16's byte-order mark, in either order. */
bool utf16_is_marked(const unsigned char *head, int64_t head_bytes);
/* Appends the text of a marked file, without the mark, to `copy` as UTF-8. */
trainrt_status utf16_convert(const data_source *source, data_source *copy, trainrt_error *error);

#endif
