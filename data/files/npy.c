/* The header of NumPy's .npy files: a magic string, a version, a length, and a Python dictionary such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (60000, 28, 28), }. */
#include <stdlib.h>

#include "data/files/array.h"

#define MAGIC "\x93NUMPY"
#define VERSION_OFFSET 6
#define LENGTH_OFFSET 8
#define LARGEST_HEADER_BYTES 10000

bool npy_is_marked(text_span head)
{
    return span_begins_with(head, span_of_text(MAGIC));
}

/* The text after the key and its colon, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static trainrt_status read_type(data_array *array, const char *text, trainrt_error *error)
{
    const char *path = array->source->path;
    array->type.is_big_endian = text[0] == '>';
    const char *code = text + strspn(text, "<>|=");
    if (code[0] == 'O') {
        return FAIL(error, TRAINRT_INVALID,
                    "%s is an object array, which holds pickled Python; save numbers of one shape, as "
                    "np.stack gives them",
                    path);
    }
    long bytes = code[0] != '\0' && strchr("buif", code[0]) ? strtol(code + 1, NULL, 10) : 0;
    if (bytes != 2 && bytes != 4 && bytes != 8 && (bytes != 1 || code[0] == 'f')) {
        return FAIL(error, TRAINRT_INVALID, "%s has the dtype %.*s; only integers and floats are read", path,
                    (int)strcspn(text + (text[0] == '['), text[0] == '[' ? "]" : "'\""), text);
    }
    array->type.bytes = (int)bytes;
    array->type.kind = code[0] == 'f' ? ELEMENT_FLOAT : code[0] == 'i' ? ELEMENT_SIGNED : ELEMENT_UNSIGNED;
    return TRAINRT_OK;
}

static trainrt_status read_shape(data_array *array, const char *text, trainrt_error *error)
{
    array->rank = 0;
    for (text += strspn(text, "( "); *text >= '0' && *text <= '9' && array->rank < ARRAY_LARGEST_RANK;) {
        char *end;
        array->dims[array->rank++] = strtoll(text, &end, 10);
        text = end + strspn(end, "L, ");
    }
    if (array->rank == 0 || *text != ')') {
        return FAIL(error, TRAINRT_INVALID, "%s does not have a shape of 1 to %d axes", array->source->path,
                    ARRAY_LARGEST_RANK);
    }
    return TRAINRT_OK;
}

trainrt_status npy_read_header(data_array *array, trainrt_error *error)
{
    const data_source *source = array->source;
    char header[LARGEST_HEADER_BYTES + 1] = {0};
    int64_t read_bytes = size_min(source->bytes, LARGEST_HEADER_BYTES);
    TRY(data_source_read(source, header, read_bytes, 0, error));
    int version = (unsigned char)header[VERSION_OFFSET];
    if (!npy_is_marked((text_span){header, read_bytes}) || version < 1 || version > 3) {
        return FAIL(error, TRAINRT_INVALID, "%s is not a .npy file of version 1, 2 or 3", source->path);
    }
    int length_bytes = version == 1 ? 2 : 4;
    array->offset = LENGTH_OFFSET + length_bytes;
    for (int i = 0; i < length_bytes; i++) {
        array->offset += (int64_t)(unsigned char)header[LENGTH_OFFSET + i] << 8 * i;
    }
    if (array->offset > read_bytes) {
        return FAIL(error, TRAINRT_INVALID, "%s has a header that is cut off, or longer than %d bytes",
                    source->path, LARGEST_HEADER_BYTES);
    }
    header[array->offset] = '\0';
    const char *fields = header + LENGTH_OFFSET + length_bytes;
    TRY(read_type(array, value_of(fields, "descr"), error));
    TRY(read_shape(array, value_of(fields, "shape"), error));
    return array_lay_out(array, value_of(fields, "fortran_order")[0] == 'T', error);
}
