/* Checks of a trainer on three tiers, which `ref` and the emulated GPU share. The network has weights that
 * are trained and weights that are read in place. */
#ifndef TESTS_RUNTIME_TIERED_H
#define TESTS_RUNTIME_TIERED_H

#include "tests/runtime/support.h"

typedef struct {
    trainrt_device_options options;
    /* Makes the trainer's queues run in hostile orders that are drawn from the seed. */
    void (*scramble)(trainrt_trainer *trainer, uint64_t seed);
} tiered_device;

/* Every stored dtype and kind of state gives the bits of an unlimited budget, also across a checkpoint. */
void check_three_tiers_keep_the_bits(const tiered_device *how);

/* Each of these faults fails the next step with a message that names it, and breaks the trainer. */
void check_a_flipped_byte_in_the_swap_file(const tiered_device *how);
void check_a_swap_file_that_cannot_be_read(const tiered_device *how);
void check_a_weight_file_that_changes(const tiered_device *how);

/* A new descriptor of the one swap file that this process has in the scratch folder. */
int open_swap_file(void);
/* Flips a bit on the disk, and leaves the file's time of modification as it was. */
void flip_bit_unnoticed(int descriptor, int64_t offset);
/* How much of a file's first `bytes` is in the page cache. */
int64_t cached_bytes(int descriptor, int64_t bytes);

#endif
