/* The cpu's attention on samples that are long enough to be shared among threads. */
#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "ops/kernels/cpu/kernels.h"
#include "ops/kernels/ref/kernels.h"
#include "ops/layers/attention.h"
#include "tests/support/testing.h"

enum { WIDTH = 4, INPUTS = ATTENTION_BACKWARD_DV_BASE + 1, OUTPUTS = 3, MOST_THREADS = 3 };

typedef struct {
    trainrt_dtype dtype;
    int64_t batch, queries, keys;
    int64_t document_tokens; /* or 0 */
    attention_settings settings;
} problem;

typedef struct {
    const char *op;
    attention_settings settings;
    int32_t input_count, output_count;
    tensor_type input_types[INPUTS], output_types[OUTPUTS];
    void *inputs[INPUTS];
} operands;

typedef struct {
    void *data[OUTPUTS];
} results;

/* Its floats are NaNs. */
static void *allocate(int64_t bytes)
{
    void *data = memory_allocate_aligned((size_t)bytes + 1, 256);
    require(data != NULL, "out of memory");
    return memset(data, 0xff, (size_t)bytes);
}

static float element(const tensor_type *type, const void *data, int64_t i)
{
    return type->dtype == TRAINRT_F32 ? ((const float *)data)[i] : bf16_to_float(((const uint16_t *)data)[i]);
}

static void add_random_input(operands *o, int32_t index, tensor_type type)
{
    random_stream random = random_start((uint64_t)index);
    o->input_types[index] = type;
    o->inputs[index] = allocate(type_bytes(&type));
    for (int64_t i = 0; i < type_elements(&type); i++) {
        float value = (float)(4 * random_unit(&random) - 2);
        if (type.dtype == TRAINRT_F32) {
            ((float *)o->inputs[index])[i] = value;
        } else {
            ((uint16_t *)o->inputs[index])[i] = bf16_from_float(value);
        }
    }
}

static operands forward_operands(const problem *p)
{
    tensor_type q = TYPE(p->dtype, p->batch, p->queries, p->settings.heads * WIDTH);
    tensor_type k = TYPE(p->dtype, p->batch, p->keys, p->settings.key_heads * WIDTH);
    operands o = {"attention", p->settings, ATTENTION_LSE_BASE + 1, 2,
                  .output_types = {q, TYPE(TRAINRT_F32, p->batch, p->settings.heads, p->queries)}};
    o.settings.scale = 0.5;
    o.settings.sample_queries = p->queries;
    add_random_input(&o, ATTENTION_Q, q);
    add_random_input(&o, ATTENTION_K, k);
    add_random_input(&o, ATTENTION_V, k);
    if (p->document_tokens > 0) {
        o.input_types[ATTENTION_RANGES] = TYPE(TRAINRT_I32, p->batch, p->queries, 2);
        int32_t *ranges = o.inputs[ATTENTION_RANGES] = allocate(type_bytes(&o.input_types[ATTENTION_RANGES]));
        for (int64_t row = 0; row < p->batch * p->queries; row++) {
            int64_t first = row % p->queries / p->document_tokens * p->document_tokens;
            ranges[2 * row] = (int32_t)first;
            ranges[2 * row + 1] = (int32_t)(first + p->document_tokens);
        }
    }
    return o;
}

/* Takes over the forward call's results. Only the keys' gradient has a base. */
static void turn_backward(operands *o, results forward)
{
    o->op = "attention_backward";
    o->input_count = INPUTS;
    o->output_count = OUTPUTS;
    add_random_input(o, ATTENTION_BACKWARD_DY, o->output_types[0]);
    add_random_input(o, ATTENTION_BACKWARD_DK_BASE, o->input_types[ATTENTION_K]);
    for (int32_t i = 0; i < 2; i++) {
        o->input_types[ATTENTION_BACKWARD_Y + i] = o->output_types[i];
        o->inputs[ATTENTION_BACKWARD_Y + i] = forward.data[i];
    }
    memcpy(o->output_types, o->input_types, sizeof o->output_types);
}

static void free_all(void *const *data, int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        memory_free(data[i]);
    }
}

/* With 0 threads, it runs the reference kernel. */
static results run(const operands *o, int32_t threads)
{
    op_signature signature = {o->op,
                              o->input_types,
                              o->output_types,
                              o->input_count,
                              o->output_count,
                              {&o->settings, sizeof o->settings},
                              {0}};
    results made = {0};
    for (int32_t i = 0; i < o->output_count; i++) {
        made.data[i] = allocate(type_bytes(&o->output_types[i]));
    }
    cpu_context *context = NULL;
    if (threads > 0) {
        assert_ok(cpu_context_create(threads, &context, &error));
    }
    const op_kernel *kernel = threads > 0 ? cpu_find_kernel(o->op) : ref_find_kernel(o->op);
    op_call call = {.signature = &signature, .inputs = o->inputs, .outputs = made.data, .context = context};
    int64_t workspace_bytes = 0;
    if (kernel->prepare != NULL) {
        assert_ok(kernel->prepare(context, &signature, &call.prepared, &workspace_bytes, &error));
    }
    call.workspace = allocate(workspace_bytes);
    assert_ok(kernel->run(&call, &error));
    if (call.prepared != NULL) {
        kernel->release(call.prepared);
    }
    memory_free(call.workspace);
    cpu_context_destroy(context);
    return made;
}

/* Returns the cpu's results, once they agree with the reference's and are the same on any threads. */
static results checked_results(const operands *o)
{
    results expected = run(o, 0);
    results alone = run(o, 1);
    for (int32_t output = 0; output < o->output_count; output++) {
        const tensor_type *type = &o->output_types[output];
        float tolerance = type->dtype == TRAINRT_F32 ? 2e-5F : 0x1p-7F;
        for (int64_t i = 0; i < type_elements(type); i++) {
            float wanted = element(type, expected.data[output], i);
            float got = element(type, alone.data[output], i);
            require(got == wanted || fabsf(got - wanted) <= 1e-5F + tolerance * fabsf(wanted),
                    "%s: element %lld of output %d is %g, not %g", o->op, (long long)i, output, got, wanted);
        }
    }
    for (int32_t threads = 2; threads <= MOST_THREADS; threads++) {
        results shared = run(o, threads);
        for (int32_t i = 0; i < o->output_count; i++) {
            assert_memory_equal(shared.data[i], alone.data[i], (size_t)type_bytes(&o->output_types[i]));
        }
        free_all(shared.data, OUTPUTS);
    }
    free_all(expected.data, OUTPUTS);
    return alone;
}

static void agrees_with_the_reference_on_any_threads(void **state)
{
    (void)state;
    static const problem problems[] = {
        {TRAINRT_F32, 1, 1100, 1100, 0, {.heads = 1, .key_heads = 1, .causal = 1}},
        {TRAINRT_F32, 1, 20, 1100, 0, {.heads = 3, .key_heads = 1}},
        {TRAINRT_F32, 1, 1100, 530, 0, {.heads = 1, .key_heads = 1, .causal = 1, .offset = -700}},
        {TRAINRT_BF16, 1, 2100, 2100, 0, {.heads = 3, .key_heads = 1, .causal = 1, .sliding_window = 40}},
        {TRAINRT_BF16, 3, 1030, 1030, 23, {.heads = 3, .key_heads = 3}},
    };
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        operands o = forward_operands(&problems[i]);
        turn_backward(&o, checked_results(&o));
        results gradients = checked_results(&o);
        free_all(gradients.data, OUTPUTS);
        free_all(o.inputs, INPUTS);
    }
}

/* A weight of 0 would not hide a NaN, so this passes only if no product spans two documents. */
static void a_document_of_nans_reaches_no_other(void **state)
{
    (void)state;
    enum { TOKENS = 600, DOCUMENT = 37, SPOILT = 13 }; /* that one lies across two spans */
    operands o = forward_operands(
        &(problem){TRAINRT_F32, 1, TOKENS, TOKENS, DOCUMENT, {.heads = 1, .key_heads = 1, .causal = 1}});
    for (int32_t part = ATTENTION_Q; part <= ATTENTION_V; part++) {
        memset((float *)o.inputs[part] + SPOILT * DOCUMENT * WIDTH, 0xff, sizeof(float) * DOCUMENT * WIDTH);
    }
    turn_backward(&o, run(&o, 2));
    results gradients = run(&o, 2);
    const float *all[] = {o.inputs[ATTENTION_BACKWARD_Y], gradients.data[0], gradients.data[1],
                          gradients.data[2]};
    for (size_t result = 0; result < COUNT_OF(all); result++) {
        for (int i = 0; i < TOKENS * WIDTH; i++) {
            require(isfinite(all[result][i]) || i / WIDTH / DOCUMENT == SPOILT,
                    "element %d of result %zu is %g", i, result, all[result][i]);
        }
    }
    free_all(gradients.data, OUTPUTS);
    free_all(o.inputs, INPUTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_reference_on_any_threads),
        cmocka_unit_test(a_document_of_nans_reaches_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
