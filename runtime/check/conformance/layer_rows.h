/* One row for each built-in layer: its inputs and settings. A row drives two checks, of the layer's kernels
 * on any device, and of its gradient against finite differences (tests/kernels/gradients.c). */
#ifndef RUNTIME_CHECK_CONFORMANCE_LAYER_ROWS_H
#define RUNTIME_CHECK_CONFORMANCE_LAYER_ROWS_H

#include "runtime/devices/device.h"

enum { MOST_ROW_INPUTS = 6, MOST_ROW_SETTINGS = 6 };

/* The name that the layer under test has in the graph of its row. */
#define SUBJECT_LAYER "subject"

/* What the dimensions B and C of a row stand for. */
typedef struct {
    int64_t batch;
    int64_t channels;
} layer_sizes;

typedef struct {
    trainrt_kind kind; /* a parameter is normally distributed, a buffer is constant, and an input holds ids */
    double scale;
    int64_t dims[TRAINRT_MAX_RANK]; /* up to a 0; an input without any is absent */
} layer_row_input;

/* A function whose result is multiplied by another tensor becomes one `gated` node with that product. */
typedef enum { GATES_NOTHING, GATES_PARAMETER, GATES_BUFFER } row_gating;

typedef struct {
    const char *op;
    layer_row_input inputs[MOST_ROW_INPUTS];
    trainrt_setting settings[MOST_ROW_SETTINGS]; /* up to one without a name */
    row_gating gating;
} layer_row;

int32_t layer_row_count(void);
const layer_row *layer_row_at(int32_t index);

/* Applies the row's layer, and returns a loss that depends on its first result. */
trainrt_value layer_row_build(const layer_row *row, layer_sizes sizes, trainrt_graph *graph);

/* Runs the forward and backward pass of that graph with the reference kernels, and puts the device to a trial
 * on each node of the layer, with the operands that it had there. It raises `*worst_error`. */
trainrt_status layer_row_run(device *target, const layer_row *row, layer_sizes sizes, trainrt_dtype dtype,
                             double *worst_error, trainrt_error *error);

#endif
