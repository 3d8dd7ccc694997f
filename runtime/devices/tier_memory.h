/* The bytes of one tier that the processor reaches itself: in RAM, in a swap file, or the first of them in
 * RAM and the rest in a file. */
#ifndef RUNTIME_DEVICES_TIER_MEMORY_H
#define RUNTIME_DEVICES_TIER_MEMORY_H

#include "runtime/devices/device.h"
#include "runtime/devices/swap_file.h"

/* A guess for the first plan, which measurements then replace. */
#define TYPICAL_DISK_BYTES_PER_S 1.5e9

/* All zero is an empty tier. It owns its RAM and its file. */
typedef struct {
    char *ram;
    int64_t ram_bytes;
    swap_file *file; /* holds the offsets from `ram_bytes` on; may be NULL */
    int64_t file_bytes;
    char *folder; /* in which the file is made, once the tier needs one */
    bool folder_is_in_ram;
    trainrt_device_options logging;
} tier_memory;

/* Takes the options' swap folder or the default one, and describes the tier. It makes no file yet. */
trainrt_status tier_memory_choose_folder(tier_memory *self, const trainrt_device_options *options,
                                         tier_facts *facts, trainrt_error *error);
/* The same for TIER_DISK, below a host in RAM. It also gives the link a disk, with guessed speeds. */
trainrt_status tier_memory_choose_disk(tier_memory *self, const trainrt_device_options *options,
                                       device_facts *facts, trainrt_error *error);
/* For a tier that has a folder. It keeps the contents that still fit, and a failure changes nothing. */
trainrt_status tier_memory_resize_file(tier_memory *self, int64_t file_bytes, trainrt_error *error);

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
