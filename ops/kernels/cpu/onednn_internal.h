/* What building a product and running it share. A product is a short list of oneDNN primitives. */
#ifndef OPS_KERNELS_CPU_ONEDNN_INTERNAL_H
#define OPS_KERNELS_CPU_ONEDNN_INTERNAL_H

#include <oneapi/dnnl/dnnl.h>

#include "ops/kernels/cpu/onednn.h"
#include "ops/kernels/cpu/threads.h"

#define TRY_DNNL(call)                                                                                       \
    do {                                                                                                     \
        dnnl_status_t dnnl_result = (call);                                                                  \
        if (dnnl_result != dnnl_success) {                                                                   \
            return dnnl_result;                                                                              \
        }                                                                                                    \
    } while (0)

struct onednn_engine {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    int32_t threads;
    float_mode *found_modes; /* of each thread, while a product runs */
};

/* Where an argument's bytes are. The first three are the op's inputs, in order. */
typedef enum {
    AT_FIRST,
    AT_SECOND,
    AT_BIAS,
    AT_OUTPUT,
    AT_STAGING,
    AT_ADDEND,
    AT_SCRATCH,
    PLACE_COUNT
} place;

enum { MOST_STEPS = 3, MOST_ARGUMENTS = 5 };

typedef struct {
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
    place places[MOST_ARGUMENTS];
    int argument_count;
} primitive_step;

struct onednn_product {
    onednn_engine *engine;
    primitive_step steps[MOST_STEPS];
    int step_count;
    int32_t base_input; /* or -1 */
    int64_t staging_bytes;
    int64_t addend_bytes;
    int64_t scratch_bytes;
};

/* `action` completes "oneDNN could not ". */
trainrt_status onednn_report(dnnl_status_t status, const char *action, trainrt_error *error);

/* oneDNN takes its thread count from OpenMP's settings, both when it plans and when it runs. */
typedef struct {
    int threads;
    int dynamic;
} team_settings;

/* Returns the settings that it found. */
team_settings exchange_team_settings(team_settings wanted);

#endif
