/* Reads the data of stored tensors, and leaves none of it in the page cache, which no budget counts. */
#ifndef MODELS_SAFETENSORS_READER_H
#define MODELS_SAFETENSORS_READER_H

#include "base/size.h"
#include "models/safetensors/weight_files.h"

/* About this much of a file of weights is in the page cache while it is read or written. */
#define CACHED_WEIGHT_BYTES (8 * MIB)

/* Starts as all zero, and needs weight_reader_close. It keeps the file of the last tensor open. */
typedef struct {
    const char *path;
    int descriptor;
    int64_t cached_bytes;
} weight_reader;

/* Reads a part of what stored_bytes counts, as the file has it. */
trainrt_status weight_reader_read(weight_reader *reader, const stored_tensor *stored, int64_t offset_bytes,
                                  int64_t bytes, void *data, trainrt_error *error);
/* Reads blocks of an NF4 weight as base/nf4.h has them, with whole blocks of codes and decoded scales. */
trainrt_status weight_reader_read_blocks(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                         int64_t count, uint8_t *codes, float *scales, trainrt_error *error);
/* Reads elements of any type that stores weights, as f32. */
trainrt_status weight_reader_read_run(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                      int64_t count, float *values, trainrt_error *error);
/* Says that what was read so far will not be read again. */
void weight_reader_advance(weight_reader *reader);
/* Reads a run, and advances. */
trainrt_status weight_reader_read_floats(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                         int64_t count, float *values, trainrt_error *error);
void weight_reader_close(weight_reader *reader);

#endif
