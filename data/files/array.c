/* Reads the elements of arrays in any type, byte order and order of axes. */
#include "data/files/array.h"

#include <inttypes.h>
#include <math.h>

#define BLOCK_BYTES (4 * MIB)
#define CHUNK_ELEMENTS 2048

int64_t array_sample_elements(const data_array *array)
{
    return array->dims[1] * array->dims[2] * array->dims[3];
}

trainrt_status array_lay_out(data_array *array, bool is_fortran_order, trainrt_error *error)
{
    const char *path = array->source->path;
    int64_t promised_bytes = array->type.bytes;
    for (int i = 0; i < ARRAY_LARGEST_RANK; i++) {
        int axis = is_fortran_order ? i : ARRAY_LARGEST_RANK - 1 - i;
        array->dims[axis] = axis < array->rank ? array->dims[axis] : 1;
        array->strides[axis] = promised_bytes;
        if (!size_multiply(promised_bytes, array->dims[axis], &promised_bytes)) {
            return FAIL(error, TRAINRT_INVALID, "%s has a header with impossible sizes", path);
        }
    }
    int64_t bytes = array->source->bytes - array->offset;
    if (bytes != promised_bytes) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s is %s: it has %" PRId64 " bytes of data and its header says %" PRId64, path,
                    bytes < promised_bytes ? "cut off" : "too long", bytes, promised_bytes);
    }
    if (bytes == 0) {
        return FAIL(error, TRAINRT_INVALID, "%s holds no data", path);
    }
    if (bytes / array->dims[0] > ARRAY_LARGEST_SAMPLE_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "%s has samples of %s, and the limit is %s", path,
                    size_format(bytes / array->dims[0]).text, size_format(ARRAY_LARGEST_SAMPLE_BYTES).text);
    }
    return TRAINRT_OK;
}

/* Of an element of the first sample, in the packed order. */
static int64_t element_offset(const data_array *array, int64_t element)
{
    int64_t offset = 0;
    for (int axis = ARRAY_LARGEST_RANK - 1; axis > 0; axis--) {
        offset += element % array->dims[axis] * array->strides[axis];
        element /= array->dims[axis];
    }
    return offset;
}

/* Each sample lies together in the file. */
static trainrt_status pack_samples(const data_array *array, char *block, data_source *copy,
                                   trainrt_error *error)
{
    int64_t elements = array_sample_elements(array);
    for (int64_t sample = 0; sample < array->dims[0]; sample++) {
        TRY(data_source_read(array->source, block, elements * array->type.bytes,
                             array->offset + sample * array->strides[0], error));
        for (int64_t element = 0; element < elements; element++) {
            TRY(data_source_append(copy, block + element_offset(array, element), array->type.bytes, error));
        }
    }
    return TRAINRT_OK;
}

/* In Fortran order the samples lie interleaved, so a block of them takes one read for each element. */
static trainrt_status pack_interleaved(const data_array *array, char *block, data_source *copy,
                                       trainrt_error *error)
{
    int64_t elements = array_sample_elements(array);
    int64_t bytes = array->type.bytes;
    int64_t block_samples = size_max(BLOCK_BYTES / (elements * bytes), 1);
    for (int64_t first = 0; first < array->dims[0]; first += block_samples) {
        int64_t samples = size_min(array->dims[0] - first, block_samples);
        for (int64_t element = 0; element < elements; element++) {
            TRY(data_source_read(array->source, block + element * samples * bytes, samples * bytes,
                                 array->offset + element_offset(array, element) + first * bytes, error));
        }
        for (int64_t i = 0; i < samples * elements; i++) {
            TRY(data_source_append(copy, block + (i % elements * samples + i / elements) * bytes, bytes,
                                   error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status array_append_packed(const data_array *array, data_source *copy, trainrt_error *error)
{
    int64_t sample_bytes = array_sample_elements(array) * array->type.bytes;
    bool is_interleaved = array->strides[0] < sample_bytes;
    char *block = NEW_ARRAY(char, size_max(sample_bytes, is_interleaved ? BLOCK_BYTES : 0));
    if (!block) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = is_interleaved ? pack_interleaved(array, block, copy, error)
                                           : pack_samples(array, block, copy, error);
    memory_free(block);
    return status == TRAINRT_OK ? data_source_flush(copy, error) : status;
}

static bool is_packed(const data_array *array)
{
    int64_t stride = array->type.bytes;
    for (int axis = ARRAY_LARGEST_RANK - 1; axis >= 0; axis--) {
        if (array->dims[axis] > 1 && array->strides[axis] != stride) {
            return false;
        }
        stride *= array->dims[axis];
    }
    return true;
}

trainrt_status array_pack(data_array *array, const char *scratch_folder, trainrt_error *error)
{
    if (is_packed(array)) {
        return TRAINRT_OK;
    }
    data_source *copy;
    TRY(data_source_create_scratch(array->source->path, scratch_folder, &copy, error));
    trainrt_status status = array_append_packed(array, copy, error);
    data_source_destroy(array->source);
    array->source = copy;
    array->offset = 0;
    return status == TRAINRT_OK ? array_lay_out(array, false, error) : status;
}

static double half_value(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 0x1f);
    double fraction = (double)(bits & 0x3ff);
    double size = exponent == 0 ? ldexp(fraction, -24) : ldexp(1024 + fraction, exponent - 25);
    return (bits >> 15 ? -1 : 1) * (exponent == 0x1f ? INFINITY : size);
}

static double element_value(element_type type, const unsigned char *bytes)
{
    uint64_t bits = 0;
    for (int i = 0; i < type.bytes; i++) {
        bits = bits << 8 | bytes[type.is_big_endian ? i : type.bytes - 1 - i];
    }
    if (type.kind == ELEMENT_UNSIGNED) {
        return (double)bits;
    }
    if (type.kind == ELEMENT_SIGNED) {
        uint64_t sign = UINT64_C(1) << (8 * type.bytes - 1);
        return (double)(int64_t)((bits ^ sign) - sign);
    }
    if (type.bytes == sizeof(float)) {
        return (union {
                   uint32_t bits;
                   float value;
               }){(uint32_t)bits}
            .value;
    }
    return type.bytes == sizeof(double) ? (union {
                                              uint64_t bits;
                                              double value;
                                          }){bits}
                                              .value
                                        : half_value(bits);
}

static trainrt_status read_values(const data_array *array, int64_t first, int64_t count,
                                  double values[CHUNK_ELEMENTS], trainrt_error *error)
{
    unsigned char raw[CHUNK_ELEMENTS * sizeof(double)];
    int bytes = array->type.bytes;
    TRY(data_source_read(array->source, raw, count * bytes, array->offset + first * bytes, error));
    bool is_plain_bytes = bytes == 1 && array->type.kind == ELEMENT_UNSIGNED;
    for (int64_t i = 0; i < count; i++) {
        values[i] = is_plain_bytes ? raw[i] : element_value(array->type, raw + i * bytes);
    }
    return TRAINRT_OK;
}

trainrt_status array_read_integers(const data_array *array, int64_t first, int64_t count, int32_t *numbers,
                                   trainrt_error *error)
{
    double values[CHUNK_ELEMENTS];
    for (int64_t done = 0; done < count; done += CHUNK_ELEMENTS) {
        int64_t taken = size_min(count - done, CHUNK_ELEMENTS);
        TRY(read_values(array, first + done, taken, values, error));
        for (int64_t i = 0; i < taken; i++) {
            bool is_whole = fabs(values[i]) <= INT32_MAX && values[i] == (int32_t)values[i];
            numbers[done + i] = is_whole ? (int32_t)values[i] : INT32_MAX;
        }
    }
    return TRAINRT_OK;
}

trainrt_status array_read_floats(const data_array *array, int64_t first, int64_t count, float *numbers,
                                 trainrt_error *error)
{
    double values[CHUNK_ELEMENTS];
    for (int64_t done = 0; done < count; done += CHUNK_ELEMENTS) {
        int64_t taken = size_min(count - done, CHUNK_ELEMENTS);
        TRY(read_values(array, first + done, taken, values, error));
        for (int64_t i = 0; i < taken; i++) {
            numbers[done + i] = (float)values[i];
        }
    }
    return TRAINRT_OK;
}
