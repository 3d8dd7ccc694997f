/* Opening the cuda device on the emulated GPU. */
#ifndef TESTS_CUDA_SUPPORT_H
#define TESTS_CUDA_SUPPORT_H

#include "runtime/check/conformance/conformance.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/support/testing.h"

/* Makes "cuda" mean an emulated GPU with these settings. */
void use_emulator(emulator_settings settings);
void use_emulator_with_seed(uint64_t seed);
void use_card_with_limit(int64_t workspace_limit_bytes);

/* Fails the test if the emulator has seen a violation, or if anything of the back end's is still alive. */
void assert_emulator_clean(void);

typedef struct {
    int counts[TRAINRT_WARNING + 1];
    char last[1024];
} message_log;

/* `log` may be NULL. */
trainrt_device_options gpu_options(message_log *log);
/* With an arena for the conformance cases. */
device *open_gpu(trainrt_device_options options);
void close_gpu(device *gpu);

/* The first case of the op whose label holds the words. */
int32_t find_case(const char *op, const char *words);
void assert_case_passes(device *gpu, int32_t index);

#endif
