/* Converts UTF-16 to UTF-8, a chunk at a time, with the C library's iconv. */
#include "data/files/utf16.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/size.h"

bool utf16_is_marked(const unsigned char *head, int64_t head_bytes)
{
    /* One of UTF-32's marks begins as one of these does. */
    bool is_utf32 = head_bytes >= 4 && memcmp(head, "\xff\xfe\0\0", 4) == 0;
    return head_bytes >= 2 && !is_utf32 &&
           (memcmp(head, "\xff\xfe", 2) == 0 || memcmp(head, "\xfe\xff", 2) == 0);
}

static trainrt_status convert_chunks(iconv_t converter, const data_source *source, data_source *copy,
                                     trainrt_error *error)
{
    char input[DATA_CHUNK_BYTES];
    char output[DATA_CHUNK_BYTES];
    for (int64_t offset = 0; offset < source->bytes;) {
        size_t input_left = (size_t)size_min(source->bytes - offset, DATA_CHUNK_BYTES);
        size_t output_left = sizeof output;
        char *input_end = input;
        char *output_end = output;
        TRY(data_source_read(source, input, (int64_t)input_left, offset, error));
        /* It stops at a full buffer, a cut character or a bad one. Only the last stops it again at once. */
        iconv(converter, &input_end, &input_left, &output_end, &output_left);
        if (input_end == input) {
            return FAIL(error, TRAINRT_INVALID, "%s: the UTF-16 text is damaged at byte %" PRId64,
                        source->path, offset);
        }
        TRY(data_source_append(copy, output, output_end - output, error));
        offset += input_end - input;
    }
    return data_source_flush(copy, error);
}

trainrt_status utf16_convert(const data_source *source, data_source *copy, trainrt_error *error)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        return FAIL(error, TRAINRT_INVALID, "cannot convert %s from UTF-16 (%s); save it as UTF-8",
                    source->path, strerror(errno));
    }
    trainrt_status status = convert_chunks(converter, source, copy, error);
    iconv_close(converter);
    return status;
}
