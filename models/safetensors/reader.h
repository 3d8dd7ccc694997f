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

/* `first` and `count` are in elements, which come as the file has them. */
trainrt_status weight_reader_read(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                  int64_t count, void *elements, trainrt_error *error);
/* Says that what was read so far will not be read again. */
void weight_reader_advance(weight_reader *reader);
/* Reads elements of a float type as f32, and advances. */
trainrt_status weight_reader_read_floats(weight_reader *reader, const stored_tensor *stored, int64_t first,
                                         int64_t count, float *values, trainrt_error *error);
void weight_reader_close(weight_reader *reader);

#endif
