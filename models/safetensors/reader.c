/* Reads parts of safetensors files, and drops them from the page cache. */
#include "models/safetensors/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "models/safetensors/block_run.h"
#include "models/safetensors/nf4_parts.h"

/* Scales that are decoded at a time. */
#define SCALE_BATCH 4096

/* The whole file, since the kernel reads ahead, and keeps a large page that a range covers only in part. */
static void drop_cache(weight_reader *reader)
{
    posix_fadvise(reader->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    reader->cached_bytes = 0;
}

void weight_reader_close(weight_reader *reader)
{
    if (reader->path) {
        drop_cache(reader);
        close(reader->descriptor);
    }
    *reader = (weight_reader){0};
}

static trainrt_status turn_to_file(weight_reader *reader, const char *path, trainrt_error *error)
{
    if (reader->path == path) {
        return TRAINRT_OK;
    }
    weight_reader_close(reader);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    }
    *reader = (weight_reader){.path = path, .descriptor = descriptor};
    return TRAINRT_OK;
}

trainrt_status weight_reader_read(weight_reader *reader, const stored_tensor *stored, int64_t offset_bytes,
                                  int64_t bytes, void *data, trainrt_error *error)
{
    TRY(turn_to_file(reader, stored->path, error));
    int cause = file_read_at(reader->descriptor, data, bytes, stored->offset_bytes + offset_bytes);
    if (cause != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s from %s: %s", stored->name, stored->path,
                    cause == ENODATA ? "the file has become shorter" : strerror(cause));
    }
    reader->cached_bytes += bytes;
    return TRAINRT_OK;
}

static trainrt_status read_widened(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                   int64_t count, float *values, trainrt_error *error)
{
    int64_t element_bytes = stored->type->block_bytes;
    TRY(weight_reader_read(reader, stored, first * element_bytes, count * element_bytes, values, error));
    stored->type->to_f32(values, values, count);
    return TRAINRT_OK;
}

static trainrt_status read_nested_scales(weight_reader *reader, const nf4_parts *parts, int64_t first,
                                         int64_t count, float *scales, trainrt_error *error)
{
    uint8_t indices[SCALE_BATCH];
    float group_scales[SCALE_BATCH];
    for (int64_t done = 0; done < count; done += SCALE_BATCH) {
        int64_t batch = size_min(count - done, SCALE_BATCH);
        int64_t first_group = (first + done) / parts->scales_per_group;
        int64_t groups = (first + done + batch - 1) / parts->scales_per_group + 1 - first_group;
        TRY(weight_reader_read(reader, &parts->scales, first + done, batch, indices, error));
        TRY(read_widened(reader, &parts->group_scales, first_group, groups, group_scales, error));
        nf4_nesting nesting = {parts->nested_levels, group_scales, parts->scales_per_group, parts->offset};
        nf4_decode_scales(&nesting, indices, (first + done) % parts->scales_per_group, batch, scales + done);
    }
    return TRAINRT_OK;
}

trainrt_status weight_reader_read_blocks(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                         int64_t count, uint8_t *codes, float *scales, trainrt_error *error)
{
    int64_t offset_bytes = first * NF4_BLOCK_CODE_BYTES;
    int64_t bytes = size_min(count * NF4_BLOCK_CODE_BYTES, stored_bytes(stored) - offset_bytes);
    TRY(weight_reader_read(reader, stored, offset_bytes, bytes, codes, error));
    memset(codes + bytes, 0, (size_t)(count * NF4_BLOCK_CODE_BYTES - bytes));

    const nf4_parts *parts = stored->nf4;
    int64_t first_scale = first / parts->blocks_per_scale;
    int64_t scale_count = (first + count - 1) / parts->blocks_per_scale + 1 - first_scale;
    TRY(parts->is_nested ? read_nested_scales(reader, parts, first_scale, scale_count, scales, error)
                         : read_widened(reader, &parts->scales, first_scale, scale_count, scales, error));
    /* Where blocks share a scale, each gets a copy. */
    for (int64_t i = count - 1; parts->blocks_per_scale > 1 && i > 0; i--) {
        scales[i] = scales[(first + i) / parts->blocks_per_scale - first_scale];
    }
    return TRAINRT_OK;
}

trainrt_status weight_reader_read_run(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                      int64_t count, float *values, trainrt_error *error)
{
    if (!stored->nf4) {
        return read_widened(reader, stored, first, count, values, error);
    }
    block_run run;
    TRY(block_run_create(first, count, &run, error));
    trainrt_status status =
        weight_reader_read_blocks(reader, stored, run.first_block, run.blocks, run.codes, run.scales, error);
    if (status == TRAINRT_OK) {
        block_run_dequantize(&run, values);
    }
    block_run_destroy(&run);
    return status;
}

void weight_reader_advance(weight_reader *reader)
{
    if (reader->cached_bytes >= CACHED_WEIGHT_BYTES) {
        drop_cache(reader);
    }
}

trainrt_status weight_reader_read_floats(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                         int64_t count, float *values, trainrt_error *error)
{
    TRY(weight_reader_read_run(reader, stored, first, count, values, error));
    weight_reader_advance(reader);
    return TRAINRT_OK;
}
