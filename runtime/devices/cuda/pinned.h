/* A tier in page-locked host memory, which copy engines reach without the processor.
 *
 * It is kept in pieces, so that it can be resized without ever being held twice. */
#ifndef RUNTIME_DEVICES_CUDA_PINNED_H
#define RUNTIME_DEVICES_CUDA_PINNED_H

#include "trainrt.h"

/* Zero it and set `piece_bytes`. Every piece but the last has that size. */
typedef struct {
    int64_t piece_bytes;
    int64_t bytes;
    char **pieces;
} pinned_memory;

/* Keeps the contents that still fit. A failure changes nothing. No copy may be under way. */
trainrt_status pinned_resize(pinned_memory *memory, int64_t bytes, trainrt_error *error);
void pinned_free(pinned_memory *memory);

typedef struct {
    char *address;
    int64_t bytes;
} memory_span;

/* As much of a range as lies in the piece where it starts. */
memory_span pinned_first_span(const pinned_memory *memory, int64_t at, int64_t bytes);

#endif
