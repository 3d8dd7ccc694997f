/* Arrays of numbers in files. */
#ifndef DATA_FILES_ARRAY_H
#define DATA_FILES_ARRAY_H

#include "base/size.h"
#include "base/token_list.h"
#include "data/files/source.h"

#define ARRAY_LARGEST_RANK 4
/* Of what one index of the first axis holds. */
#define ARRAY_LARGEST_SAMPLE_BYTES (16 * MIB)

typedef enum { ELEMENT_UNSIGNED, ELEMENT_SIGNED, ELEMENT_FLOAT } element_kind;

typedef struct {
    element_kind kind;
    int bytes;
    bool is_big_endian;
} element_type;

typedef struct {
    data_source *source;
    int64_t offset;
    element_type type;
    int rank;
    int64_t dims[ARRAY_LARGEST_RANK];    /* 1 beyond the rank */
    int64_t strides[ARRAY_LARGEST_RANK]; /* in bytes */
} data_array;

/* Sets the strides, and checks that the array ends where its file does. */
trainrt_status array_lay_out(data_array *array, bool is_fortran_order, trainrt_error *error);
int64_t array_sample_elements(const data_array *array);

/* Appends the elements to a scratch file, with the last axis running fastest. */
trainrt_status array_append_packed(const data_array *array, data_source *copy, trainrt_error *error);
/* Puts the array in that order, if need be by replacing its source with a copy. */
trainrt_status array_pack(data_array *array, const char *scratch_folder, trainrt_error *error);

/* These read a packed array. A number that is not a whole one of 32 bits becomes INT32_MAX. */
trainrt_status array_read_integers(const data_array *array, int64_t first, int64_t count, int32_t *numbers,
                                   trainrt_error *error);
trainrt_status array_read_floats(const data_array *array, int64_t first, int64_t count, float *numbers,
                                 trainrt_error *error);

bool npy_is_marked(text_span head);
/* Describes the .npy file that is the array's source. */
trainrt_status npy_read_header(data_array *array, trainrt_error *error);

#endif
