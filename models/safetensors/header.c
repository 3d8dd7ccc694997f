/* The header of a safetensors file is a JSON object that gives each tensor's type, shape and range of bytes
 * in the data that follows. Nothing in it is trusted before it is checked against the file's size. */
#include "models/safetensors/header.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "models/hub/document.h"

/* Other things that turn up under the name of a safetensors file, by their first bytes. */
static const struct {
    const char *start;
    const char *explanation;
} impostors[] = {
    {"version ",
     "is a Git LFS pointer, not the weights; run `git lfs install && git lfs pull` in its folder"},
    {"PK\x03\x04",
     "is a zip archive such as torch.save writes, not safetensors; load the model in transformers "
     "and call save_pretrained"},
    {"GGUF", "is a GGUF file, not safetensors; fetch the model's safetensors"},
};

static trainrt_status read_bytes(int descriptor, const char *path, void *buffer, int64_t bytes,
                                 int64_t offset, trainrt_error *error)
{
    int cause = file_read_at(descriptor, buffer, bytes, offset);
    if (cause == ENODATA) {
        return FAIL(error, TRAINRT_INVALID, "%s is cut off within its header; fetch it again", path);
    }
    return cause == 0 ? TRAINRT_OK
                      : FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", path, strerror(cause));
}

static trainrt_status read_length(int descriptor, const char *path, int64_t *bytes, trainrt_error *error)
{
    uint64_t length;
    TRY(read_bytes(descriptor, path, &length, HEADER_LENGTH_BYTES, 0, error));
    if (length <= LARGEST_DOCUMENT_BYTES) {
        *bytes = (int64_t)length;
        return TRAINRT_OK;
    }
    for (size_t i = 0; i < COUNT_OF(impostors); i++) {
        if (memcmp(&length, impostors[i].start, strlen(impostors[i].start)) == 0) {
            return FAIL(error, TRAINRT_INVALID, "%s %s", path, impostors[i].explanation);
        }
    }
    return FAIL(error, TRAINRT_INVALID,
                "%s is damaged or is not safetensors: it claims a header of %" PRIu64
                " bytes, and the limit is %s",
                path, length, size_format(LARGEST_DOCUMENT_BYTES).text);
}

static trainrt_status read_header(int descriptor, const char *path, safetensors_header *header,
                                  trainrt_error *error)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    }
    if (!S_ISREG(file.st_mode)) {
        return FAIL(error, TRAINRT_INVALID, "%s is not a regular file", path);
    }
    int64_t bytes;
    TRY(read_length(descriptor, path, &bytes, error));
    header->file = file;
    header->data_offset_bytes = HEADER_LENGTH_BYTES + bytes;
    header->data_bytes = file.st_size - header->data_offset_bytes;
    char *text = NEW_ARRAY(char, bytes);
    if (!text) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = read_bytes(descriptor, path, text, bytes, HEADER_LENGTH_BYTES, error);
    if (status == TRAINRT_OK) {
        status = document_parse_header((text_span){text, bytes}, &header->entries, error);
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s", path);
        }
    }
    memory_free(text);
    return status;
}

trainrt_status safetensors_read_header(const char *path, safetensors_header *header, trainrt_error *error)
{
    *header = (safetensors_header){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return FAIL(error, file_status_of(errno), "cannot read %s: %s", path, strerror(errno));
    }
    trainrt_status status = read_header(descriptor, path, header, error);
    close(descriptor);
    return status;
}

/* Negative for anything but a whole number from 0 up. */
static int64_t size_at(const json_t *list, size_t index)
{
    const json_t *item = json_array_get(list, index);
    return json_is_integer(item) ? json_integer_value(item) : -1;
}

static trainrt_status read_shape(const json_t *dims, stored_tensor *tensor, int64_t *bytes,
                                 trainrt_error *error)
{
    if (!json_is_array(dims) || json_array_size(dims) > TRAINRT_MAX_RANK) {
        return FAIL(error, TRAINRT_INVALID, "its \"shape\" must be a list of at most %d sizes",
                    TRAINRT_MAX_RANK);
    }
    tensor->shape.rank = (int32_t)json_array_size(dims);
    *bytes = tensor->type->block_bytes;
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
        tensor->shape.dims[axis] = size_at(dims, (size_t)axis);
        if (tensor->shape.dims[axis] < 0 || !size_multiply(*bytes, tensor->shape.dims[axis], bytes)) {
            return FAIL(error, TRAINRT_INVALID,
                        "its \"shape\" has a size that is negative, too large or no number");
        }
    }
    return TRAINRT_OK;
}

trainrt_status safetensors_describe(const safetensors_header *header, const json_t *entry,
                                    stored_tensor *tensor, trainrt_error *error)
{
    const char *type_name = json_string_value(json_object_get(entry, "dtype"));
    tensor->type = type_name ? dtype_find_safetensors(type_name) : NULL;
    if (!tensor->type) {
        return FAIL(error, TRAINRT_INVALID, "its \"dtype\" is %.40s; weights must be F32, BF16 or F16",
                    type_name ? type_name : "missing");
    }
    int64_t bytes;
    TRY(read_shape(json_object_get(entry, "shape"), tensor, &bytes, error));
    const json_t *offsets = json_object_get(entry, "data_offsets");
    int64_t begin = size_at(offsets, 0);
    int64_t end = size_at(offsets, 1);
    if (begin < 0 || end < begin || end - begin != bytes) {
        return FAIL(error, TRAINRT_INVALID,
                    "its \"data_offsets\" do not span the %" PRId64 " bytes of its shape", bytes);
    }
    if (end > header->data_bytes) {
        return FAIL(error, TRAINRT_INVALID,
                    "it ends %" PRId64 " bytes past the end of the file, which is cut off; fetch it again",
                    end - header->data_bytes);
    }
    tensor->offset_bytes = header->data_offset_bytes + begin;
    return TRAINRT_OK;
}
