/* Writes the header of a safetensors file, and streams its tensors after it. */
#include "models/export/shard.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/json/writer.h"
#include "base/memory.h"
#include "base/size.h"
#include "models/export/merge.h"
#include "models/safetensors/header.h"
#include "models/safetensors/reader.h"
#include "models/state.h"

/* Readers that map the file want its data aligned, so spaces pad the header. */
#define DATA_ALIGNMENT 8

typedef struct {
    const export_source *source;
    const char *path;
    int descriptor;
    int64_t offset_bytes; /* of the next tensor */
    int64_t cached_bytes; /* written since the cache was last dropped */
    float *buffer;        /* three pieces long */
} shard_writer;

int64_t exported_bytes(const exported_tensor *item)
{
    return item->type->block_bytes * (item->tensor ? shape_elements(&item->tensor->form.shape) : 1);
}

/* These two give NULL if memory is short. */
static json_t *header_entry(const exported_tensor *item, int64_t offset_bytes)
{
    json_t *entry =
        json_pack("{ss s[] s[II]}", "dtype", item->type->safetensors_name, "shape", "data_offsets",
                  (json_int_t)offset_bytes, (json_int_t)offset_bytes + exported_bytes(item));
    for (int32_t axis = 0; item->tensor && axis < item->tensor->form.shape.rank; axis++) {
        json_t *size = json_integer(item->tensor->form.shape.dims[axis]);
        if (json_array_append_new(json_object_get(entry, "shape"), size) != 0) {
            json_decref(entry);
            return NULL;
        }
    }
    return entry;
}

static json_t *header_of(const export_source *source, const exported_tensor *items, int32_t count)
{
    const char *quantization =
        source->is_adapter && source->has_quantized_base ? dtype_name(TRAINRT_NF4) : NULL;
    json_t *header =
        json_pack("{s{ss ss*}}", HEADER_METADATA, "format", "pt", BASE_QUANTIZATION_KEY, quantization);
    int64_t offset_bytes = 0;
    for (int32_t i = 0; i < count; i++) {
        if (json_object_set_new(header, items[i].name.text, header_entry(&items[i], offset_bytes)) != 0) {
            json_decref(header);
            return NULL;
        }
        offset_bytes += exported_bytes(&items[i]);
    }
    return header;
}

static trainrt_status fail_to_write(const shard_writer *writer, int cause, trainrt_error *error)
{
    return FAIL(error, TRAINRT_IO_ERROR, "cannot write %s: %s", writer->path, strerror(cause));
}

static trainrt_status write_at(shard_writer *writer, const void *data, int64_t bytes, int64_t offset_bytes,
                               trainrt_error *error)
{
    int cause = file_write_at(writer->descriptor, data, bytes, offset_bytes);
    writer->cached_bytes += bytes;
    return cause == 0 ? TRAINRT_OK : fail_to_write(writer, cause, error);
}

/* Only clean pages can be dropped. So this waits for those that it sent to the disk the last time, drops
 * them, and sends the newer ones. Waiting takes a write error away from the later fsync, so this function
 * must report it. */
static trainrt_status drop_written(shard_writer *writer, trainrt_error *error)
{
    if (writer->cached_bytes < CACHED_WEIGHT_BYTES) {
        return TRAINRT_OK;
    }
    writer->cached_bytes = 0;
    if (sync_file_range(writer->descriptor, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) != 0 &&
        (errno == EIO || errno == ENOSPC || errno == EDQUOT)) {
        return fail_to_write(writer, errno, error);
    }
    posix_fadvise(writer->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    return TRAINRT_OK;
}

static trainrt_status write_header(shard_writer *writer, const json_t *header, trainrt_error *error)
{
    int64_t padded_bytes = 0;
    byte_list start = {0};
    trainrt_status status =
        byte_list_append(&start, (text_span){(char *)&padded_bytes, HEADER_LENGTH_BYTES}, error);
    status = status == TRAINRT_OK ? json_write_tree(&start, header, JSON_COMPACT, error) : status;
    while (status == TRAINRT_OK && (start.count - HEADER_LENGTH_BYTES) % DATA_ALIGNMENT != 0) {
        status = byte_list_append(&start, span_of_text(" "), error);
    }
    if (status == TRAINRT_OK) {
        padded_bytes = start.count - HEADER_LENGTH_BYTES;
        memcpy(start.items, &padded_bytes, HEADER_LENGTH_BYTES);
        writer->offset_bytes = start.count;
        status = write_at(writer, start.items, start.count, 0, error);
    }
    memory_free(start.items);
    return status;
}

static trainrt_status write_piece(shard_writer *writer, const exported_tensor *item, piece part,
                                  trainrt_error *error)
{
    const export_source *source = writer->source;
    float *spare = writer->buffer + PIECE_ELEMENTS;
    TRY(state_read_floats(source->trainer, item->tensor->name.text, part.first, part.count, writer->buffer,
                          error));
    if (!source->is_adapter && item->tensor->role == ROLE_ADAPTED_WEIGHT) {
        TRY(merge_adapter(source->network, source->trainer, item->tensor, part, writer->buffer, spare,
                          error));
    } else if (!source->is_adapter && item->tensor->role == ROLE_ADAPTED_TABLE) {
        TRY(merge_token_rows(source->network, source->trainer, item->tensor, part, writer->buffer, error));
    }
    float *values = piece_to_stored_order(part, writer->buffer, spare);
    item->type->from_f32(values, values, part.count);
    int64_t element_bytes = item->type->block_bytes;
    int64_t run_bytes = part.run_elements * element_bytes;
    for (int64_t run = 0; run < part.run_count; run++) {
        int64_t first = part.stored_first + run * part.run_stride;
        TRY(write_at(writer, (const char *)values + run * run_bytes, run_bytes,
                     writer->offset_bytes + first * element_bytes, error));
    }
    /* Where there are several runs, those of the next piece lie between them, on the same pages. */
    return part.run_count == 1 ? drop_written(writer, error) : TRAINRT_OK;
}

static trainrt_status write_tensor(shard_writer *writer, const exported_tensor *item, trainrt_error *error)
{
    if (!item->tensor) {
        return write_at(writer, &item->count, sizeof item->count, writer->offset_bytes, error);
    }
    const stored_form *form = &item->tensor->form;
    for (piece part = piece_at(form, 0); part.count > 0; part = piece_at(form, part.first + part.count)) {
        TRY(write_piece(writer, item, part, error));
    }
    return drop_written(writer, error);
}

static trainrt_status write_all(shard_writer *writer, const exported_tensor *items, int32_t count,
                                trainrt_error *error)
{
    json_t *header = header_of(writer->source, items, count);
    trainrt_status status = write_header(writer, header, error);
    json_decref(header);
    TRY(status);
    for (int32_t i = 0; i < count; i++) {
        TRY(write_tensor(writer, &items[i], error));
        writer->offset_bytes += exported_bytes(&items[i]);
    }
    return fsync(writer->descriptor) == 0 ? TRAINRT_OK : fail_to_write(writer, errno, error);
}

trainrt_status shard_write(const export_source *source, const char *path, const exported_tensor *items,
                           int32_t count, trainrt_error *error)
{
    shard_writer writer = {source, path,
                           .descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
    if (writer.descriptor < 0) {
        return fail_to_write(&writer, errno, error);
    }
    writer.buffer = NEW_ARRAY(float, 3 * PIECE_ELEMENTS);
    trainrt_status status =
        writer.buffer ? write_all(&writer, items, count, error) : FAIL_OUT_OF_MEMORY(error);
    memory_free(writer.buffer);
    posix_fadvise(writer.descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(writer.descriptor);
    return status;
}
