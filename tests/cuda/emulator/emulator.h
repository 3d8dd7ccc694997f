/* An emulated GPU, and the controls that tests have over it.
 *
 * It implements the calls of the CUDA runtime, cuBLASLt and cuDNN that the back end makes, from their headers
 * and manuals, and shares no code with the back end. It is stricter than a GPU: what would be a race,
 * undefined or merely slow there is a violation here, which fails the call and is counted. One thread at a
 * time uses it. */
#ifndef TESTS_CUDA_EMULATOR_EMULATOR_H
#define TESTS_CUDA_EMULATOR_EMULATOR_H

#include <stdbool.h>

#include "trainrt.h"

typedef enum {
    FUSED_SOUND,
    FUSED_ABSENT,   /* cuDNN has no engine for a graph of several operations */
    FUSED_WRONG,    /* its results are a tenth too large */
    FUSED_UNSTEADY, /* the last bit of one result differs from run to run */
} emulator_fusion;

typedef struct {
    uint64_t seed; /* of the order of streams, blocks, warps and lanes */
    int64_t memory_bytes;
    int64_t bytes_taken_by_first_launch; /* as by a driver that loads kernels late */
    int32_t gpu_count;
    int32_t driver_version; /* 13000 is CUDA 13.0, and 0 is no driver */
    int32_t capability;     /* 90 is sm_90 */

    int64_t failing_call;     /* counted from 1; 0 for none. Host allocations count as calls. */
    const char *failing_name; /* every call of this function fails */
    bool is_lost_on_failure;  /* the first failure ruins the context, and every later call fails too */
    bool lacks_bias_epilogue;
    bool lacks_engines;
    emulator_fusion fusion;
    bool compiles_kernels; /* lets cuDNN compile its run-time kernels, which takes it about a second each */
} emulator_settings;

typedef struct {
    int64_t calls;
    const char *failed_call; /* the last that was made to fail */
    int64_t violations;
    char last_violation[240];
    int64_t live_objects; /* allocations, streams, events, handles and descriptors */
    int64_t allocations;  /* of device or pinned memory, ever */
    int64_t device_bytes;
    int64_t pinned_bytes;
    int64_t pending_work;
    int64_t bursts; /* runs of enqueued work with no host synchronisation among them */
    int64_t graph_launches;
    int64_t barriers;    /* that blocks have passed, which is a measure of their work */
    int64_t fused_runs;  /* of cuDNN graphs of several operations */
    int64_t cudnn_plans; /* that the real cuDNN accepted */
} emulator_report;

/* An H100 on which nothing fails. */
TRAINRT_API emulator_settings emulator_defaults(void);
/* Also restarts the count of calls and violations, and clears an error that ruined the context. */
TRAINRT_API void emulator_configure(const emulator_settings *settings);
TRAINRT_API emulator_report emulator_look(void);

#endif
