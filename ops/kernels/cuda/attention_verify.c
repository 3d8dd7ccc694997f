/* Checking fused attention against the plain path, on the GPU at hand.
 *
 * cuDNN matches a pattern and compiles a kernel for it at run time, so what it computes depends on its
 * version and on the card. A wrong gradient would train on in silence. */
#include "ops/kernels/cuda/attention.h"
#include "ops/kernels/numerics.h"

#define TRIAL_SAMPLES 2
#define TRIAL_KEY_HEADS 2
#define LONGEST_TRIAL_SEQUENCE 256 /* two of cuDNN's tiles, so that the mask hides a whole one */
#define TRIAL_SEED 1
#define QKV_SPREAD 3.0F /* scores then spread by about 0.75, so the softmax is far from flat */

/* As a share of a tensor's largest magnitude: eight roundings to bf16. */
#define TOLERANCE (8.0 / 256.0)

enum { QKV, DY, Y, LSE, DQKV, TENSOR_COUNT };
enum { PLAIN_RUN, FUSED_RUN, REPEATED_RUN, RUN_COUNT };

/* The tensors lie at the same offsets in the device's memory and in each run's pinned copy of it. */
typedef struct {
    const cuda_context *context;
    attention_shape shape;
    plain_attention *plain_forward;
    plain_attention *plain_backward;
    fused_attention *fused;
    int64_t at[TENSOR_COUNT];
    int64_t elements[TENSOR_COUNT];
    int64_t tensor_bytes;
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
    plain_attention_destroy(self->plain_forward);
    plain_attention_destroy(self->plain_backward);
    fused_attention_destroy(self->fused);
}

static trainrt_status allocate(trial *self, trainrt_error *error)
{
    const attention_shape *shape = &self->shape;
    int64_t rows = shape->batch * shape->heads * shape->sequence;
    self->elements[LSE] = rows;
    self->elements[Y] = self->elements[DY] = rows * shape->head_size;
    self->elements[QKV] = self->elements[DQKV] =
        shape->batch * shape->sequence * qkv_heads(shape) * shape->head_size;
    for (int tensor = 0; tensor < TENSOR_COUNT; tensor++) {
        int64_t element_bytes = dtype_element_bytes(tensor == LSE ? TRAINRT_F32 : TRAINRT_BF16);
        self->at[tensor] = workspace_take(&self->tensor_bytes, self->elements[tensor] * element_bytes);
    }
    int64_t workspace_bytes = size_max(fused_attention_workspace_bytes(self->fused),
                                       plain_attention_workspace_bytes(self->plain_forward));
    if (shape->backward) {
        workspace_bytes = size_max(workspace_bytes, plain_attention_workspace_bytes(self->plain_backward));
    }
    TRY(cuda_check(cudaMalloc(&self->device_memory, (size_t)(self->tensor_bytes + workspace_bytes)),
                   "allocate GPU memory to check fused attention", error));
    return cuda_check(
        cudaHostAlloc(&self->copies, (size_t)(RUN_COUNT * self->tensor_bytes), cudaHostAllocDefault),
        "pin memory to check fused attention", error);
}

static void *copy_of(const trial *self, int run, int tensor)
{
    return offset_by(self->copies, run * self->tensor_bytes + self->at[tensor]);
}

/* Random inputs, and NaN in everything else. */
static void write_inputs(const trial *self, int run)
{
    memset(copy_of(self, run, QKV), 0xff, (size_t)self->tensor_bytes);
    random_stream random = random_start(TRIAL_SEED);
    for (int tensor = QKV; tensor <= DY; tensor++) {
        uint16_t *values = copy_of(self, run, tensor);
        for (int64_t i = 0; i < self->elements[tensor]; i++) {
            values[i] = bf16_from_float(QKV_SPREAD * ((float)random_unit(&random) - 0.5F));
        }
    }
}

static trainrt_status run_once(const trial *self, int run, trainrt_error *error)
{
    void *memory = self->device_memory;
    attention_call call = {.qkv = offset_by(memory, self->at[QKV]),
                           .dy = offset_by(memory, self->at[DY]),
                           .y = offset_by(memory, self->at[Y]),
                           .lse = offset_by(memory, self->at[LSE]),
                           .dqkv = offset_by(memory, self->at[DQKV]),
                           .workspace = offset_by(memory, self->tensor_bytes)};
    const char *action = "check fused attention";
    cudaStream_t stream = self->context->settings.stream;
    void *copy = copy_of(self, run, QKV);
    write_inputs(self, run);
    TRY(cuda_check(cudaMemcpyAsync(memory, copy, (size_t)self->tensor_bytes, cudaMemcpyHostToDevice, stream),
                   action, error));
    if (run == PLAIN_RUN || self->shape.backward) {
        TRY(plain_attention_run(self->plain_forward, &call, error));
    }
    if (run != PLAIN_RUN) {
        TRY(fused_attention_run(self->fused, &call, error));
    } else if (self->shape.backward) {
        TRY(plain_attention_run(self->plain_backward, &call, error));
    }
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
    if (self->shape.backward ? !agrees(self, DQKV) : !agrees(self, Y) || !agrees(self, LSE)) {
        return "differs from the plain path";
    }
    if (memcmp(copy_of(self, FUSED_RUN, QKV), copy_of(self, REPEATED_RUN, QKV), (size_t)self->tensor_bytes) !=
        0) {
        return "does not repeat its own results";
    }
    return NULL;
}

static trainrt_status run_trial(trial *self, bool *trusted, trainrt_error *error)
{
    TRY(fused_attention_create(self->context, &self->shape, &self->fused, error));
    if (self->fused == NULL) {
        return TRAINRT_OK;
    }
    attention_shape forward = self->shape;
    forward.backward = false;
    TRY(plain_attention_create(self->context, &forward, &self->plain_forward, error));
    if (self->shape.backward) {
        TRY(plain_attention_create(self->context, &self->shape, &self->plain_backward, error));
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
                 self->shape.backward ? "backward" : "forward", fault);
    }
    return TRAINRT_OK;
}

trainrt_status fused_attention_verify(cuda_context *context, const attention_shape *shape, bool *trusted,
                                      trainrt_error *error)
{
    attention_verdict wanted = {.sequence = size_min(shape->sequence, LONGEST_TRIAL_SEQUENCE),
                                .head_size = shape->head_size,
                                .causal = shape->causal,
                                .shares_keys = shape->sharing > 1};
    attention_verdict *last = shape->backward ? &context->backward_verdict : &context->forward_verdict;
    if (last->sequence != wanted.sequence || last->head_size != wanted.head_size ||
        last->causal != wanted.causal || last->shares_keys != wanted.shares_keys) {
        trial self = {.context = context, .shape = *shape};
        self.shape.batch = TRIAL_SAMPLES;
        self.shape.sharing = wanted.shares_keys ? 2 : 1;
        self.shape.heads = TRIAL_KEY_HEADS * self.shape.sharing;
        self.shape.sequence = wanted.sequence;
        trainrt_status status = run_trial(&self, &wanted.trusted, error);
        if (status != TRAINRT_OK) {
            (void)cudaStreamSynchronize(context->settings.stream); /* work may still use the trial's memory */
        }
        destroy_trial(&self);
        TRY(status);
        *last = wanted;
    }
    *trusted = last->trusted;
    return TRAINRT_OK;
}
