/* Copies between two versions of a struct. */
#include "base/growable.h"

#include <string.h>

#include "base/error.h"

enum { LARGEST_STRUCT_BYTES = 4096 };

static trainrt_status read_size(const void *theirs, const char *type_name, size_t *bytes,
                                trainrt_error *error)
{
    if (theirs == NULL) {
        return FAIL(error, TRAINRT_INVALID, "the %s is NULL", type_name);
    }
    memcpy(bytes, theirs, sizeof *bytes);
    if (*bytes < sizeof(size_t) || *bytes > LARGEST_STRUCT_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "set `size` to sizeof(%s)", type_name);
    }
    return TRAINRT_OK;
}

trainrt_status growable_read(const void *theirs, void *ours, size_t our_bytes, const char *type_name,
                             trainrt_error *error)
{
    memset(ours, 0, our_bytes);
    size_t their_bytes = 0;
    if (theirs != NULL) {
        TRY(read_size(theirs, type_name, &their_bytes, error));
        memcpy(ours, theirs, their_bytes < our_bytes ? their_bytes : our_bytes);
    }
    for (size_t i = our_bytes; i < their_bytes; i++) {
        if (((const char *)theirs)[i] != 0) {
            return FAIL(error, TRAINRT_INVALID, "the %s sets a field that this release of trainrt lacks",
                        type_name);
        }
    }
    memcpy(ours, &our_bytes, sizeof our_bytes);
    return TRAINRT_OK;
}

trainrt_status growable_write(void *theirs, const void *ours, size_t our_bytes, const char *type_name,
                              trainrt_error *error)
{
    size_t their_bytes;
    TRY(read_size(theirs, type_name, &their_bytes, error));
    memset(theirs, 0, their_bytes);
    memcpy(theirs, ours, their_bytes < our_bytes ? their_bytes : our_bytes);
    memcpy(theirs, &their_bytes, sizeof their_bytes);
    return TRAINRT_OK;
}
