/* The bytes of one tier that the processor reaches itself: in RAM, in a swap file, or the first of them in
 * RAM and the rest in a file. */
#ifndef RUNTIME_DEVICES_TIER_MEMORY_H
#define RUNTIME_DEVICES_TIER_MEMORY_H

#include "runtime/devices/swap_file.h"

/* All zero is an empty tier. It owns its RAM and its file. */
typedef struct {
    char *ram;
    int64_t ram_bytes;
    swap_file *file; /* holds the offsets from `ram_bytes` on; may be NULL */
    int64_t file_bytes;
} tier_memory;

/* For a tier without a file. It keeps the contents that still fit, and a failure changes nothing. */
trainrt_status tier_memory_resize_ram(tier_memory *self, int64_t bytes, trainrt_error *error);
void tier_memory_release(tier_memory *self);

/* Any range of the tier. Threads may use it at once as far as swap_file.h allows. */
trainrt_status tier_memory_write(const tier_memory *self, int64_t at, const void *data, int64_t bytes,
                                 trainrt_error *error);
trainrt_status tier_memory_read(const tier_memory *self, int64_t at, void *data, int64_t bytes,
                                trainrt_error *error);
/* At least one of the two tiers has no file. */
trainrt_status tier_memory_copy(const tier_memory *from, int64_t from_at, const tier_memory *to,
                                int64_t to_at, int64_t bytes, trainrt_error *error);

#endif
