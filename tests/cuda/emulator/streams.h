/* What streams.c, which queues and runs work, shares with graphs.c, which captures it. */
#ifndef TESTS_CUDA_EMULATOR_STREAMS_H
#define TESTS_CUDA_EMULATOR_STREAMS_H

#include "tests/cuda/emulator/internal.h"

#define MOST_STREAMS 32

/* One record of an event. A wait keeps the record that was the latest when it was issued. */
typedef struct {
    int references;
    bool reached;
    double seconds;
    int64_t capture; /* during which it was made, or 0 */
} marker;

typedef struct item {
    struct item *next;
    device_work work;
    marker *records;
    marker *awaits;
} item;

marker *retain(marker *record);
void discard_item(item *entry);
/* Takes over the item, also if it fails. */
cudaError_t append(cudaStream_t stream, item entry);

/* Captures are numbered from 1, and this is 0 outside one. */
int64_t current_capture(void);
/* What `append` does during a capture. */
cudaError_t capture_item(cudaStream_t stream, item entry);

#endif
