/* Checking fused attention against the plain path, on the GPU at hand.
 *
 * cuDNN matches a pattern and compiles a kernel for it at run time, so what it computes depends on its
 * version and on the card. A wrong gradient would train on in silence. */
#include "ops/kernels/cuda/attention/verify.h"

#include <math.h>

#include "base/memory.h"
#include "ops/kernels/cuda/attention/fused.h"
#include "ops/kernels/cuda/attention/plain.h"
#include "ops/kernels/numerics.h"

#define TRIAL_SAMPLES 2
#define TRIAL_KEY_HEADS 2
#define TRIAL_SEED 1
#define SPREAD 3.0F /* of the inputs; scores then spread by about 0.75, so the softmax is far from flat */

/* As a share of a tensor's largest magnitude: eight roundings to bf16. */
#define TOLERANCE (8.0 / 256.0)

enum { Q, K, V, DY, Y, LSE, DQ, DK, DV, TENSOR_COUNT };
enum { PLAIN_RUN, FUSED_RUN, REPEATED_RUN, RUN_COUNT };

/* The outcome of a trial, which holds for all pieces that lead to the same one. */
struct attention_verdict {
    piece_form form;
    int64_t width;
    int64_t sharing;
    bool backward;
    bool trusted;
};

/* The tensors lie at the same offsets in the device's memory and in each run's pinned copy of it. */
typedef struct {
    const cuda_context *context;
    attention_problem problem;
    fused_attention *fused;
    int64_t at[TENSOR_COUNT];
    int64_t elements[TENSOR_COUNT];
    int64_t tensor_bytes;
    int64_t workspace_bytes;
    void *device_memory;
    void *copies;
} trial;

static void destroy_trial(trial *self)
{
    if (self->device_memory != NULL) {
        (void)cudaFree(self->device_memory);
    }
    if (self->copies != NULL) {
        (void)cudaFreeHost(self->copies);
    }
    fused_attention_destroy(self->fused);
}

static trainrt_status allocate(trial *self, trainrt_error *error)
{
    const attention_layout *layout = &self->problem.layout;
    int64_t *elements = self->elements;
    elements[LSE] = layout->batch * self->problem.settings.heads * layout->queries;
    elements[Q] = elements[DQ] = elements[Y] = elements[DY] = elements[LSE] * layout->width;
    elements[K] = elements[DK] = elements[V] = elements[DV] =
        layout->batch * TRIAL_KEY_HEADS * layout->keys * layout->width;
    for (int tensor = 0; tensor < TENSOR_COUNT; tensor++) {
        int64_t element_bytes = dtype_element_bytes(tensor == LSE ? TRAINRT_F32 : TRAINRT_BF16);
        self->at[tensor] = workspace_take(&self->tensor_bytes, self->elements[tensor] * element_bytes);
    }
    self->workspace_bytes = size_max(fused_attention_workspace_bytes(self->fused),
                                     plain_attention_workspace_bytes(&self->problem));
    TRY(cuda_check(cudaMalloc(&self->device_memory, (size_t)(self->tensor_bytes + self->workspace_bytes)),
                   "allocate GPU memory to check fused attention", error));
    return cuda_check(
        cudaHostAlloc(&self->copies, (size_t)(RUN_COUNT * self->tensor_bytes), cudaHostAllocDefault),
        "pin memory to check fused attention", error);
}

static void *copy_of(const trial *self, int run, int tensor)
{
    return offset_by(self->copies, run * self->tensor_bytes + self->at[tensor]);
}

/* Random inputs, and NaN in everything else. A fused backward pass gets the plain run's y and lse. */
static void write_inputs(const trial *self, int run)
{
    memset(copy_of(self, run, Q), 0xff, (size_t)self->tensor_bytes);
    random_stream random = random_start(TRIAL_SEED);
    for (int tensor = Q; tensor <= DY; tensor++) {
        uint16_t *values = copy_of(self, run, tensor);
        for (int64_t i = 0; i < self->elements[tensor]; i++) {
            values[i] = bf16_from_float(SPREAD * ((float)random_unit(&random) - 0.5F));
        }
    }
    if (run != PLAIN_RUN && self->problem.backward) {
        memcpy(copy_of(self, run, Y), copy_of(self, PLAIN_RUN, Y), (size_t)(self->at[DQ] - self->at[Y]));
    }
}

static void *on_device(const trial *self, int tensor)
{
    return offset_by(self->device_memory, self->at[tensor]);
}

static trainrt_status attend(const trial *self, bool backward, bool is_fused, trainrt_error *error)
{
    attention_problem problem = self->problem;
    problem.backward = backward;
    void *inputs[ATTENTION_BACKWARD_DV_BASE + 1] = {on_device(self, Q), on_device(self, K),
                                                    on_device(self, V)};
    void *results[] = {on_device(self, Y), on_device(self, LSE)};
    void *gradients[] = {on_device(self, DQ), on_device(self, DK), on_device(self, DV)};
    if (backward) {
        inputs[ATTENTION_BACKWARD_DY] = on_device(self, DY);
        inputs[ATTENTION_BACKWARD_Y] = on_device(self, Y);
        inputs[ATTENTION_BACKWARD_LSE] = on_device(self, LSE);
    }
    attention_call call = attention_call_of(&problem, inputs, backward ? gradients : results);
    call.workspace = offset_by(self->device_memory, self->tensor_bytes);
    if (!is_fused) {
        return plain_attention_run(self->context, &problem, &call, error);
    }
    /* A kernel that reads what it skipped writing then gives NaN. */
    if (self->workspace_bytes > 0) {
        TRY(cuda_fill(self->context, TRAINRT_BF16, self->workspace_bytes / dtype_element_bytes(TRAINRT_BF16),
                      NAN, call.workspace, error));
    }
    return fused_attention_run(self->fused, &call, error);
}

static trainrt_status run_once(const trial *self, int run, trainrt_error *error)
{
    void *memory = self->device_memory;
    const char *action = "check fused attention";
    cudaStream_t stream = self->context->settings.stream;
    void *copy = copy_of(self, run, Q);
    write_inputs(self, run);
    TRY(cuda_check(cudaMemcpyAsync(memory, copy, (size_t)self->tensor_bytes, cudaMemcpyHostToDevice, stream),
                   action, error));
    if (run == PLAIN_RUN && self->problem.backward) {
        TRY(attend(self, false, false, error));
    }
    TRY(attend(self, self->problem.backward, run != PLAIN_RUN, error));
    TRY(cuda_check(cudaMemcpyAsync(copy, memory, (size_t)self->tensor_bytes, cudaMemcpyDeviceToHost, stream),
                   action, error));
    return cuda_check(cudaStreamSynchronize(stream), action, error);
}

static double element_of(const trial *self, int run, int tensor, int64_t index)
{
    const void *values = copy_of(self, run, tensor);
    return tensor == LSE ? ((const float *)values)[index] : bf16_to_float(((const uint16_t *)values)[index]);
}

static bool agrees(const trial *self, int tensor)
{
    double largest = 0.0;
    for (int64_t i = 0; i < self->elements[tensor]; i++) {
        largest = fmax(largest, fabs(element_of(self, PLAIN_RUN, tensor, i)));
    }
    /* An error in lse is a relative error in every weight, so its limit is absolute. */
    double limit = tensor == LSE ? TOLERANCE : TOLERANCE * largest;
    for (int64_t i = 0; i < self->elements[tensor]; i++) {
        if (!(fabs(element_of(self, FUSED_RUN, tensor, i) - element_of(self, PLAIN_RUN, tensor, i)) <=
              limit)) {
            return false;
        }
    }
    return true;
}

/* NULL if there is none. */
static const char *find_fault(const trial *self)
{
    if (self->problem.backward ? !agrees(self, DQ) || !agrees(self, DK) || !agrees(self, DV)
                               : !agrees(self, Y) || !agrees(self, LSE)) {
        return "differs from the plain path";
    }
    if (memcmp(copy_of(self, FUSED_RUN, Q), copy_of(self, REPEATED_RUN, Q), (size_t)self->tensor_bytes) !=
        0) {
        return "does not repeat its own results";
    }
    return NULL;
}

static trainrt_status run_trial(trial *self, piece_form form, bool *trusted, trainrt_error *error)
{
    piece_list whole = {&(attention_piece){.form = form}, 1, 1};
    TRY(fused_attention_create(self->context, &self->problem, &whole, &self->fused, error));
    if (self->fused == NULL) {
        return TRAINRT_OK;
    }
    TRY(allocate(self, error));
    for (int run = 0; run < RUN_COUNT; run++) {
        TRY(run_once(self, run, error));
    }
    const char *fault = find_fault(self);
    *trusted = fault == NULL;
    if (fault != NULL) {
        cuda_log(self->context, TRAINRT_WARNING,
                 "cuDNN's fused %s attention %s on a small case, so the plain path runs, which is slower",
                 self->problem.backward ? "backward" : "forward", fault);
    }
    return TRAINRT_OK;
}

/* At most so many tiles, of which the last is as full as it was. */
static int64_t shortened(int64_t length, int64_t tiles)
{
    return size_min(length, (tiles - 1) * CUDNN_TILE + (length - 1) % CUDNN_TILE + 1);
}

/* It stays long enough for each mask to hide a whole tile. */
static piece_form small_form_like(const piece_form *form)
{
    piece_form small = {.queries = shortened(form->queries, form->reach != 0 ? 3 : 2),
                        .causal = form->causal,
                        .reach = shortened(form->reach, 1)};
    small.keys = form->causal || form->reach != 0 ? small.queries + shortened(form->keys - form->queries, 1)
                                                  : shortened(form->keys, 2);
    return small;
}

/* The problem that is one piece of the verdict's form. */
static attention_problem problem_for(const attention_verdict *verdict)
{
    const piece_form *form = &verdict->form;
    int64_t offset = form->causal ? form->keys - form->queries : form->keys - 1;
    int64_t key_stride = TRIAL_KEY_HEADS * verdict->width;
    return (attention_problem){
        .settings = {.heads = TRIAL_KEY_HEADS * verdict->sharing,
                     .key_heads = TRIAL_KEY_HEADS,
                     .causal = 1,
                     .sliding_window = form->reach != 0 ? offset + form->reach : 0,
                     .offset = offset,
                     .scale = 1.0 / sqrt((double)verdict->width)},
        .layout = {.batch = TRIAL_SAMPLES,
                   .queries = form->queries,
                   .keys = form->keys,
                   .width = verdict->width,
                   .parts = {{.operand = ATTENTION_Q, .row_stride = verdict->sharing * key_stride},
                             {.operand = ATTENTION_K, .row_stride = key_stride},
                             {.operand = ATTENTION_V, .row_stride = key_stride}}},
        .dtype = TRAINRT_BF16,
        .result_dtype = TRAINRT_BF16,
        .backward = verdict->backward};
}

trainrt_status fused_attention_verify(cuda_context *context, const attention_problem *problem,
                                      const piece_form *form, bool *trusted, trainrt_error *error)
{
    attention_verdict wanted = {.form = small_form_like(form),
                                .width = problem->layout.width,
                                .sharing = size_min(attention_sharing(problem), 2),
                                .backward = problem->backward};
    for (int32_t i = 0; i < context->verdict_count; i++) {
        const attention_verdict *known = &context->verdicts[i];
        if (piece_forms_equal(&known->form, &wanted.form) && known->width == wanted.width &&
            known->sharing == wanted.sharing && known->backward == wanted.backward) {
            *trusted = known->trusted;
            return TRAINRT_OK;
        }
    }
    if (!RESERVE(context->verdicts, context->verdict_capacity, context->verdict_count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trial self = {.context = context, .problem = problem_for(&wanted)};
    trainrt_status status = run_trial(&self, wanted.form, &wanted.trusted, error);
    if (status != TRAINRT_OK) {
        (void)cudaStreamSynchronize(context->settings.stream); /* work may still use the trial's memory */
    }
    destroy_trial(&self);
    TRY(status);
    context->verdicts[context->verdict_count++] = wanted;
    *trusted = wanted.trusted;
    return TRAINRT_OK;
}
