/* Tensors that are read in place from files of the user's. The files are never written, and stay out of the
 * page cache. Bytes are hashed when they are first read, and every later read must find them the same. */
#ifndef RUNTIME_DEVICES_FILE_TENSORS_H
#define RUNTIME_DEVICES_FILE_TENSORS_H

#include <stdbool.h>

#include "trainrt.h"

/* A run of a tensor's bytes that lies in one piece in a file. Nothing need be aligned. */
typedef struct {
    int64_t at; /* within the tensor */
    int64_t bytes;
    int descriptor;   /* open for reading */
    const char *path; /* for messages */
    int64_t offset;   /* within the file */
} file_extent;

/* Each such tensor has a range of offsets in the slowest tier, far above those that real memory has. Reading
 * that range reads its file. */
#define FIRST_FILE_TENSOR_AT (INT64_C(1) << 62)
#define LARGEST_FILE_TENSOR_BYTES (INT64_C(1) << 39)

/* `tensor` is an index of a trace. */
static inline int64_t file_tensor_at(int32_t tensor)
{
    return FIRST_FILE_TENSOR_AT + tensor * LARGEST_FILE_TENSOR_BYTES;
}

static inline bool is_in_file(int64_t at)
{
    return at >= FIRST_FILE_TENSOR_AT;
}

/* NULL is the empty set. */
typedef struct file_tensors file_tensors;

/* Says where a tensor's bytes are, once. The extents are in rising order of `at`, and bytes that none covers
 * are zeros. The set opens each file anew, so the caller may close its descriptors and free the paths. */
trainrt_status file_tensors_add(file_tensors **set, int32_t tensor, const file_extent *extents, int32_t count,
                                trainrt_error *error);
void file_tensors_destroy(file_tensors *set);

/* Any range within one tensor, by its offset in the tier. One thread at a time reads. */
trainrt_status file_tensors_read(file_tensors *set, int64_t at, void *data, int64_t bytes,
                                 trainrt_error *error);
/* Fails if a file's size or time of modification is not what it was when it was added. */
trainrt_status file_tensors_check(const file_tensors *set, trainrt_error *error);

/* The processor time that reads have taken on threads other than their callers'. */
double file_tensors_helper_seconds(const file_tensors *set);

#endif
