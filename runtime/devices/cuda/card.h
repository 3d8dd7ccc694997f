/* Finding a GPU that the back end can use, and saying what it is. */
#ifndef RUNTIME_DEVICES_CUDA_CARD_H
#define RUNTIME_DEVICES_CUDA_CARD_H

#include "runtime/devices/device.h"

typedef struct {
    int32_t multiprocessors;
    int64_t memory_bytes;
} cuda_card;

/* Selects the GPU for this thread, and fills in the facts that do not depend on what is free. If there is no
 * such GPU, the message says what is missing and the cure. */
trainrt_status cuda_card_select(int32_t ordinal, bool allow_tf32, cuda_card *card, device_facts *facts,
                                trainrt_error *error);

#endif
