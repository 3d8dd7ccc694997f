/* Computes pointwise operations, reductions, products, reshapes and convolutions. */
#include "tests/cuda/emulator/cudnn_operations.h"

#include <math.h>
#include <stdlib.h>

int64_t span_of(const graph_tensor *tensor)
{
    int64_t last = 0;
    for (int axis = 0; axis < RANK; axis++) {
        last += (tensor->dims[axis] - 1) * tensor->strides[axis];
    }
    return last + 1;
}

/* Goes through the elements of `whole`, and the values of `part` that are broadcast to them. */
static cursor broadcast(const graph_tensor *whole, const graph_tensor *part, int64_t strides[RANK])
{
    int64_t stride = 1;
    for (int axis = RANK - 1; axis >= 0; axis--) {
        strides[axis] = part->dims[axis] == 1 ? 0 : stride;
        stride *= part->dims[axis];
    }
    return (cursor){.dims = whole->dims, .strides = strides};
}

static float apply(cudnnPointwiseMode_t mode, float x, float b, float t)
{
    switch (mode) {
    case CUDNN_POINTWISE_ADD:
        return x + b;
    case CUDNN_POINTWISE_SUB:
        return x - b;
    case CUDNN_POINTWISE_MUL:
        return x * b;
    case CUDNN_POINTWISE_DIV:
        return x / b;
    case CUDNN_POINTWISE_EXP:
        return expf(x);
    case CUDNN_POINTWISE_LOG:
        return logf(x);
    case CUDNN_POINTWISE_CMP_GE:
        return x >= b ? 1.0F : 0.0F;
    case CUDNN_POINTWISE_CMP_GT:
        return x > b ? 1.0F : 0.0F;
    case CUDNN_POINTWISE_BINARY_SELECT:
        return t != 0.0F ? x : b;
    default:
        violation("pointwise mode %d is not emulated", (int)mode);
        abort();
    }
}

static void compute_pointwise(const graph_operation *operation)
{
    graph_tensor *y = operation->output;
    cudnnPointwiseMode_t mode =
        RECORDED(cudnnPointwiseMode_t, operation->settings, CUDNN_ATTR_POINTWISE_MODE);
    int64_t axis = mode == CUDNN_POINTWISE_GEN_INDEX
                       ? RECORDED(int64_t, operation->settings, CUDNN_ATTR_POINTWISE_AXIS)
                       : -1;
    int64_t strides[MOST_OPERATION_INPUTS][RANK];
    cursor cursors[MOST_OPERATION_INPUTS] = {0};
    int count = 0;
    for (; count < MOST_OPERATION_INPUTS && operation->inputs[count] != NULL; count++) {
        cursors[count] = broadcast(y, operation->inputs[count], strides[count]);
    }
    for (int64_t i = 0, elements = element_count(y); i < elements; i++) {
        float position = axis >= 0 ? (float)cursors[0].position[axis] : 0.0F;
        float operands[MOST_OPERATION_INPUTS] = {0};
        for (int input = 0; input < count; input++) {
            operands[input] = operation->inputs[input]->values[cursors[input].offset];
            cursor_advance(&cursors[input]);
        }
        y->values[i] = axis >= 0 ? position : apply(mode, operands[0], operands[1], operands[2]);
    }
}

static void compute_reduction(const graph_operation *operation)
{
    const graph_tensor *x = operation->inputs[0];
    graph_tensor *y = operation->output;
    cudnnReduceTensorOp_t mode =
        RECORDED(cudnnReduceTensorOp_t, operation->settings, CUDNN_ATTR_REDUCTION_OPERATOR);
    if (mode != CUDNN_REDUCE_TENSOR_MAX && mode != CUDNN_REDUCE_TENSOR_ADD) {
        violation("reduction %d is not emulated", (int)mode);
        abort();
    }
    for (int64_t i = 0; i < element_count(y) && mode == CUDNN_REDUCE_TENSOR_MAX; i++) {
        y->values[i] = -INFINITY;
    }
    /* Along each axis, equal runs of neighbours go to one element. */
    cursor source = cursor_in_memory(x);
    for (int64_t i = 0, elements = element_count(x); i < elements; i++, cursor_advance(&source)) {
        int64_t target = 0;
        for (int axis = 0; axis < RANK; axis++) {
            target = target * y->dims[axis] + source.position[axis] * y->dims[axis] / x->dims[axis];
        }
        float *result = &y->values[target];
        *result = mode == CUDNN_REDUCE_TENSOR_MAX ? fmaxf(*result, x->values[i]) : *result + x->values[i];
    }
}

/* A copy of the values, for free, as the multipliers see them. */
static float *as_factor(const graph_operation *operation, const graph_tensor *tensor)
{
    bool in_bf16 = operation->inputs[0]->type == CUDNN_DATA_BFLOAT16 ||
                   operation->inputs[1]->type == CUDNN_DATA_BFLOAT16;
    float *values = must_allocate((size_t)element_count(tensor), sizeof *values);
    for (int64_t i = 0, elements = element_count(tensor); i < elements; i++) {
        float value = tensor->values[i];
        values[i] =
            operation->on_tensor_cores ? round_mantissa(value, in_bf16 ? BF16_BITS : TF32_BITS) : value;
    }
    return values;
}

static void compute_matmul(const graph_operation *operation)
{
    graph_tensor *c = operation->output;
    int64_t rows = c->dims[2];
    int64_t columns = c->dims[3];
    int64_t depth = operation->inputs[0]->dims[3];
    float *a = as_factor(operation, operation->inputs[0]);
    float *b = as_factor(operation, operation->inputs[1]);
    int64_t sharing = c->dims[1] / operation->inputs[1]->dims[1]; /* neighbouring heads may have the same B */
    for (int64_t batch = 0; batch < c->dims[0] * c->dims[1]; batch++) {
        multiply_dense(rows, columns, depth, a + batch * rows * depth, b + batch / sharing * depth * columns,
                       c->values + batch * rows * columns);
    }
    free(a);
    free(b);
}

/* Lays the values out under one tensor's strides, and reads them under the other's. */
static void compute_reshape(const graph_operation *operation)
{
    const graph_tensor *x = operation->inputs[0];
    graph_tensor *y = operation->output;
    float *memory =
        must_allocate((size_t)(span_of(x) > span_of(y) ? span_of(x) : span_of(y)), sizeof *memory);
    cursor at = cursor_in_memory(x);
    for (int64_t i = 0, elements = element_count(x); i < elements; i++, cursor_advance(&at)) {
        memory[at.offset] = x->values[i];
    }
    at = cursor_in_memory(y);
    for (int64_t i = 0, elements = element_count(y); i < elements; i++, cursor_advance(&at)) {
        y->values[i] = memory[at.offset];
    }
    free(memory);
}

/* For one image, y [K, P Q] = w [K, C R S] * patches [C R S, P Q], and the gradients are that product's. */
typedef struct {
    int64_t filters;    /* K */
    int64_t taps;       /* C R S */
    int64_t places;     /* P Q */
    int64_t image_size; /* C H W */
    int64_t *sources;   /* for each element of the patches, its index in the image, or -1 in the padding */
    float *patches;
} unfolding;

static int64_t source_along(const record *settings, int axis, int64_t place, int64_t tap, int64_t window)
{
    bool is_flipped =
        RECORDED(cudnnConvolutionMode_t, settings, CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
    int64_t stride = (&RECORDED(int64_t, settings, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES))[axis];
    int64_t dilation = (&RECORDED(int64_t, settings, CUDNN_ATTR_CONVOLUTION_DILATIONS))[axis];
    int64_t padding = (&RECORDED(int64_t, settings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS))[axis];
    return place * stride + (is_flipped ? window - 1 - tap : tap) * dilation - padding;
}

static unfolding unfold(const record *settings, const graph_tensor *x, const graph_tensor *w,
                        const graph_tensor *y)
{
    unfolding self = {w->dims[0],
                      w->dims[1] * w->dims[2] * w->dims[3],
                      y->dims[2] * y->dims[3],
                      element_count(x) / x->dims[0],
                      NULL,
                      NULL};
    self.sources = must_allocate((size_t)(self.taps * self.places), sizeof *self.sources);
    self.patches = must_allocate((size_t)(self.taps * self.places), sizeof *self.patches);
    int64_t window_size = w->dims[2] * w->dims[3];
    for (int64_t tap = 0; tap < window_size; tap++) {
        for (int64_t place = 0; place < self.places; place++) {
            int64_t down = source_along(settings, 0, place / y->dims[3], tap / w->dims[3], w->dims[2]);
            int64_t across = source_along(settings, 1, place % y->dims[3], tap % w->dims[3], w->dims[3]);
            bool is_inside = down >= 0 && down < x->dims[2] && across >= 0 && across < x->dims[3];
            for (int64_t channel = 0; channel < w->dims[1]; channel++) {
                self.sources[(channel * window_size + tap) * self.places + place] =
                    is_inside ? (channel * x->dims[2] + down) * x->dims[3] + across : -1;
            }
        }
    }
    return self;
}

static void fill_patches(const unfolding *self, const float *image, bool transposed)
{
    for (int64_t tap = 0; tap < self->taps; tap++) {
        for (int64_t place = 0; place < self->places; place++) {
            int64_t source = self->sources[tap * self->places + place];
            int64_t at = transposed ? place * self->taps + tap : tap * self->places + place;
            self->patches[at] = source >= 0 ? image[source] : 0.0F;
        }
    }
}

static void finish_convolution(const unfolding *self, float *first, float *second, float *scratch)
{
    free(self->sources);
    free(self->patches);
    free(first);
    free(second);
    free(scratch);
}

static void compute_forward(const graph_operation *operation)
{
    graph_tensor *y = operation->output;
    unfolding u = unfold(operation->settings, operation->inputs[0], operation->inputs[1], y);
    float *x = as_factor(operation, operation->inputs[0]);
    float *w = as_factor(operation, operation->inputs[1]);
    for (int64_t image = 0; image < y->dims[0]; image++) {
        fill_patches(&u, x + image * u.image_size, false);
        multiply_dense(u.filters, u.places, u.taps, w, u.patches, y->values + image * u.filters * u.places);
    }
    finish_convolution(&u, x, w, NULL);
}

static void compute_backward_data(const graph_operation *operation)
{
    graph_tensor *dx = operation->output;
    unfolding u = unfold(operation->settings, dx, operation->inputs[1], operation->inputs[0]);
    float *dy = as_factor(operation, operation->inputs[0]);
    float *w = as_factor(operation, operation->inputs[1]);
    float *turned = must_allocate((size_t)(u.taps * u.filters), sizeof *turned);
    for (int64_t i = 0; i < u.taps * u.filters; i++) {
        turned[i] = w[i % u.filters * u.taps + i / u.filters];
    }
    for (int64_t image = 0; image < dx->dims[0]; image++) {
        multiply_dense(u.taps, u.places, u.filters, turned, dy + image * u.filters * u.places, u.patches);
        for (int64_t i = 0; i < u.taps * u.places; i++) {
            if (u.sources[i] >= 0) {
                dx->values[image * u.image_size + u.sources[i]] += u.patches[i];
            }
        }
    }
    finish_convolution(&u, dy, w, turned);
}

static void compute_backward_filter(const graph_operation *operation)
{
    graph_tensor *dw = operation->output;
    unfolding u = unfold(operation->settings, operation->inputs[1], dw, operation->inputs[0]);
    float *dy = as_factor(operation, operation->inputs[0]);
    float *x = as_factor(operation, operation->inputs[1]);
    float *of_image = must_allocate((size_t)(u.filters * u.taps), sizeof *of_image);
    for (int64_t image = 0; image < operation->inputs[0]->dims[0]; image++) {
        fill_patches(&u, x + image * u.image_size, true);
        multiply_dense(u.filters, u.taps, u.places, dy + image * u.filters * u.places, u.patches, of_image);
        for (int64_t i = 0; i < u.filters * u.taps; i++) {
            dw->values[i] += of_image[i];
        }
    }
    finish_convolution(&u, dy, x, of_image);
}

#define OF(operation, name) CUDNN_ATTR_OPERATION_##operation##_##name

static const operation_kind kinds[] = {
    {.type = CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
     .compute = compute_pointwise,
     .settings = OF(POINTWISE, PW_DESCRIPTOR),
     .output = OF(POINTWISE, YDESC),
     .inputs = {OF(POINTWISE, XDESC), OF(POINTWISE, BDESC), OF(POINTWISE, TDESC)}},
    {.type = CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
     .compute = compute_reduction,
     .settings = OF(REDUCTION, DESC),
     .output = OF(REDUCTION, YDESC),
     .inputs = {OF(REDUCTION, XDESC)}},
    {.type = CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
     .compute = compute_matmul,
     .output = OF(MATMUL, CDESC),
     .inputs = {OF(MATMUL, ADESC), OF(MATMUL, BDESC)}},
    {.type = CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
     .compute = compute_reshape,
     .output = OF(RESHAPE, YDESC),
     .inputs = {OF(RESHAPE, XDESC)}},
    {.type = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     .compute = compute_forward,
     .settings = OF(CONVOLUTION_FORWARD, CONV_DESC),
     .output = OF(CONVOLUTION_FORWARD, Y),
     .inputs = {OF(CONVOLUTION_FORWARD, X), OF(CONVOLUTION_FORWARD, W)},
     .alpha = OF(CONVOLUTION_FORWARD, ALPHA),
     .beta = OF(CONVOLUTION_FORWARD, BETA)},
    {.type = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     .compute = compute_backward_data,
     .settings = OF(CONVOLUTION_BWD_DATA, CONV_DESC),
     .output = OF(CONVOLUTION_BWD_DATA, DX),
     .inputs = {OF(CONVOLUTION_BWD_DATA, DY), OF(CONVOLUTION_BWD_DATA, W)},
     .alpha = OF(CONVOLUTION_BWD_DATA, ALPHA),
     .beta = OF(CONVOLUTION_BWD_DATA, BETA)},
    {.type = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     .compute = compute_backward_filter,
     .settings = OF(CONVOLUTION_BWD_FILTER, CONV_DESC),
     .output = OF(CONVOLUTION_BWD_FILTER, DW),
     .inputs = {OF(CONVOLUTION_BWD_FILTER, DY), OF(CONVOLUTION_BWD_FILTER, X)},
     .alpha = OF(CONVOLUTION_BWD_FILTER, ALPHA),
     .beta = OF(CONVOLUTION_BWD_FILTER, BETA)},
};

const operation_kind *find_operation_kind(cudnnBackendDescriptorType_t type)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].type == type) {
            return &kinds[i];
        }
    }
    return NULL;
}
