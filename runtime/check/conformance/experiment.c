/* Fills an experiment's tensors and runs its calls with the reference kernels. */
#include "runtime/check/conformance/experiment.h"

#include <assert.h>
#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"
#include "ops/kernels/ref/kernels.h"
#include "ops/kernels/ref/tensor.h"

/* Nearly normal: the sum of four uniform numbers, scaled to a variance of 1. */
static double draw_normal(random_stream *stream)
{
    uint64_t bits = random_next(stream);
    uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((double)sum / 0xffff - 2) * sqrt(3);
}

static double draw(const experiment_tensor *tensor, random_stream *stream)
{
    if (tensor->content == CONTENT_UNIFORM) {
        return tensor->mean - tensor->deviation +
               (double)random_below(stream, (int64_t)(2 * tensor->deviation) + 1);
    }
    double value = tensor->mean + tensor->deviation * draw_normal(stream);
    if (tensor->content == CONTENT_WHOLE) {
        return round(value);
    }
    return tensor->content == CONTENT_POSITIVE ? fabs(value) : value;
}

/* The last two lie halfway between bf16 numbers, one above an even one and one above an odd one. */
static const double awkward_values[] = {0.0, -0.0, NAN, INFINITY, -INFINITY, 1 + 0x1p-8, 1 + 0x3p-8};

/* Nothing but a whole block can be put into nf4. */
static void fill_nf4(const experiment_tensor *tensor, random_stream *stream, uint8_t *codes)
{
    int64_t elements = type_elements(&tensor->type);
    float *scales = (float *)nf4_scales(codes, elements);
    for (int64_t block = 0; block < nf4_blocks(elements); block++) {
        float values[NF4_BLOCK_ELEMENTS];
        int64_t count = size_min(NF4_BLOCK_ELEMENTS, elements - block * NF4_BLOCK_ELEMENTS);
        for (int64_t i = 0; i < count; i++) {
            values[i] = (float)draw(tensor, stream);
        }
        nf4_quantize(values, count, codes + block * NF4_BLOCK_CODE_BYTES, scales + block);
    }
}

/* Each query may see its own document. Every third document is padding, which sees nothing. */
static void fill_documents(const experiment_tensor *tensor, random_stream *stream, int32_t *ranges)
{
    int64_t length = tensor->type.dims[1];
    int64_t documents = 0;
    int64_t first = 0;
    int64_t end = 0;
    for (int64_t row = 0; row < tensor->type.dims[0] * length; row++) {
        if (row % length == 0 || row % length == end) {
            first = row % length;
            end = first + 1 + random_below(stream, 2 * (int64_t)tensor->mean);
            documents++;
        }
        ranges[2 * row] = (int32_t)first;
        ranges[2 * row + 1] = (int32_t)(documents % 3 == 2 ? first : end);
    }
}

void experiment_fill(const experiment_tensor *tensor, random_stream *stream, void *bytes)
{
    if (tensor->content == CONTENT_GIVEN) {
        memcpy(bytes, tensor->given, (size_t)type_bytes(&tensor->type));
        return;
    }
    if (tensor->content == CONTENT_CONTROLS) {
        step_controls controls = {.random_key = random_next(stream),
                                  .learning_rate = 0.25F,
                                  .first_correction = 0.271F,
                                  .second_correction = 0.143F,
                                  .keeps_sums = (int16_t)(tensor->mean != 0),
                                  .skips_update = (int16_t)(tensor->deviation != 0)};
        memcpy(bytes, &controls, sizeof controls);
        return;
    }
    if (tensor->content == CONTENT_DOCUMENTS) {
        fill_documents(tensor, stream, bytes);
        return;
    }
    if (tensor->type.dtype == TRAINRT_NF4) {
        fill_nf4(tensor, stream, bytes);
        return;
    }
    ref_tensor view = ref_view(&tensor->type, bytes);
    for (int64_t i = 0; tensor->content != CONTENT_RESULT && i < view.elements; i++) {
        ref_put(&view, i, draw(tensor, stream));
    }
    for (size_t i = 0; tensor->content == CONTENT_AWKWARD && i < COUNT_OF(awkward_values); i++) {
        ref_put(&view, random_below(stream, view.elements), awkward_values[i]);
    }
}

void experiment_signature(const experiment *e, const experiment_call *call, owned_signature *owned)
{
    for (int32_t i = 0; i < MOST_INPUTS; i++) {
        owned->inputs[i] = e->tensors[call->inputs[i]].type;
    }
    for (int32_t i = 0; i < MOST_OUTPUTS; i++) {
        owned->outputs[i] = e->tensors[call->outputs[i]].type;
    }
    owned->signature = (op_signature){.op = call->op,
                                      .inputs = owned->inputs,
                                      .outputs = owned->outputs,
                                      .input_count = call->input_count,
                                      .output_count = call->output_count,
                                      .settings = call->settings,
                                      .position = call->position};
}

static trainrt_status run_reference(const experiment *e, const experiment_call *call, void *const *tensors,
                                    trainrt_error *error)
{
    const op_kernel *kernel = ref_find_kernel(call->op);
    if (kernel == NULL) {
        return FAIL(error, TRAINRT_INTERNAL_ERROR, "the op %s has no reference kernel", call->op);
    }
    assert(kernel->release == NULL);
    owned_signature owned;
    experiment_signature(e, call, &owned);
    void *inputs[MOST_INPUTS];
    for (int32_t i = 0; i < MOST_INPUTS; i++) {
        inputs[i] = tensors[call->inputs[i]];
    }
    void *outputs[MOST_OUTPUTS];
    for (int32_t i = 0; i < MOST_OUTPUTS; i++) {
        outputs[i] = tensors[call->outputs[i]];
    }
    op_call arguments = {.signature = &owned.signature, .inputs = inputs, .outputs = outputs};
    int64_t workspace_bytes = 0;
    if (kernel->prepare != NULL) {
        TRY(kernel->prepare(NULL, &owned.signature, &arguments.prepared, &workspace_bytes, error));
    }
    arguments.workspace = memory_allocate(workspace_bytes, 1);
    if (arguments.workspace == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = kernel->run(&arguments, error);
    memory_free(arguments.workspace);
    return status;
}

trainrt_status experiment_compute(const experiment *e, uint64_t seed, experiment_data *data,
                                  trainrt_error *error)
{
    random_stream stream = random_start(seed);
    for (tensor_id i = 1; i < e->tensor_count; i++) {
        data->before[i] = memory_allocate(type_bytes(&e->tensors[i].type), 1);
        if (data->before[i] == NULL) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        experiment_fill(&e->tensors[i], &stream, data->before[i]);
    }
    for (int32_t i = 0; i + 1 < e->call_count; i++) {
        TRY(run_reference(e, &e->calls[i], data->before, error));
    }
    for (tensor_id i = 1; i < e->tensor_count; i++) {
        data->expected[i] = memory_duplicate(data->before[i], type_bytes(&e->tensors[i].type), 1);
        if (data->expected[i] == NULL) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    return run_reference(e, experiment_subject(e), data->expected, error);
}

void experiment_free(experiment_data *data)
{
    for (tensor_id i = 0; i < MOST_TENSORS; i++) {
        memory_free(data->before[i]);
        memory_free(data->expected[i]);
    }
}
