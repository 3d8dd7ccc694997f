/* What the parts of the emulator share. */
#ifndef TESTS_CUDA_EMULATOR_INTERNAL_H
#define TESTS_CUDA_EMULATOR_INTERNAL_H

#include <cuda_runtime_api.h>

#include "base/error.h"
#include "base/random.h"
#include "tests/cuda/emulator/emulator.h"

/* ---- state.c ---- */

typedef struct {
    emulator_settings settings;
    emulator_report report;
    random_stream random;
    bool has_launched;
    cudaError_t ruin; /* once work has faulted on the device, every call gives this */
} emulator_state;

emulator_state *emulator(void);

/* Counts a call, and says whether it is to fail. */
bool call_fails(const char *name);
#define FAIL_IF_WANTED(failure)                                                                              \
    do {                                                                                                     \
        if (call_fails(__func__)) {                                                                          \
            return failure;                                                                                  \
        }                                                                                                    \
    } while (0)

void violation(const char *format, ...) PRINTF_LIKE(1, 2);
#define DEMAND(condition, failure, ...)                                                                      \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            violation(__VA_ARGS__);                                                                          \
            return failure;                                                                                  \
        }                                                                                                    \
    } while (0)

/* Zeroed, and never NULL. Objects are what the emulator's caller must destroy, and are counted. */
void *must_allocate(size_t count, size_t item_bytes);
void *object_create(size_t bytes);
void object_destroy(void *object);

/* ---- gpus.c ---- */

int current_gpu(void);

/* ---- memory.c ---- */

typedef struct {
    const void *start;
    size_t bytes;
} extent;

bool is_on_device(extent range);
bool extents_overlap(extent a, extent b);
/* Device memory is accessible only while enqueued work runs. At any other time, touching it
 * is a segmentation fault. */
void set_device_memory_open(bool open);

/* ---- streams.c ---- */

typedef struct {
    void (*run)(void *argument);
    void (*discard)(void *argument); /* afterwards, or in its place */
    void *argument;
    double seconds; /* on the emulated clock */
} device_work;

/* Takes over the argument, also if it fails. */
cudaError_t enqueue(cudaStream_t stream, device_work work);

/* ---- arithmetic.c ---- */

float load_number(const void *data, int64_t index, bool is_bf16);
void store_number(void *data, int64_t index, bool is_bf16, float value);
#define BF16_BITS 7
#define TF32_BITS 10
/* To the nearest number with so many bits after the point. */
float round_mantissa(float value, int bits);
/* result [rows, columns] = left [rows, depth] * right [depth, columns], all dense and by rows. */
void multiply_dense(int64_t rows, int64_t columns, int64_t depth, const float *left, const float *right,
                    float *result);

/* The emulated clock's rates. They are round numbers and measure nothing. */
#define LAUNCH_SECONDS 2e-6
#define HOST_CALL_SECONDS 5e-5
#define THREAD_SECONDS 2e-11
#define MULTIPLY_ADD_SECONDS 1e-13
#define COPIED_BYTE_SECONDS 2e-11

#endif
