/* Prints the speed of each cpu kernel on the shapes of real models.
 *
 * usage: bench_kernels [f32|bf16] [THREADS] [WORD]
 *
 * WORD keeps the lines that contain it. Products and attention are in GFLOP/s of the textbook algorithm,
 * where only the keys that a query sees count, and the rest in GB/s of operands. A figure is the best of
 * several runs: by CPU time on one thread, which a busy machine disturbs less, and by the clock on more. Runs
 * take turns among copies of the operands, so that large ones come from memory, as they do in a step. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "base/size.h"
#include "base/text.h"
#include "ops/compile/updates.h"
#include "ops/kernels/cpu/kernels.h"
#include "ops/kernels/numerics.h"
#include "ops/layers/attention.h"
#include "ops/layers/elementwise.h"
#include "ops/layers/norm.h"
#include "ops/layers/pool.h"
#include "ops/layers/product.h"

enum { MOST_OPERANDS = 14, RUNS = 7, ALIGNMENT = 4096 };
#define ARENA_BYTES (512 * MIB)
#define ROTATION_BYTES (64 * MIB)

typedef struct {
    cpu_context *context;
    trainrt_dtype dtype;
    clockid_t clock;
    const char *word;
    const char *model;
    char *arena;
    const int32_t *integers; /* what an i32 operand holds, or NULL for zeros */
} bench;

typedef struct {
    const char *op;
    int32_t input_count, output_count;
    tensor_type types[MOST_OPERANDS]; /* inputs, then outputs */
    op_settings settings;
    double flops; /* 0 if bytes are what counts */
} problem;

static void check(trainrt_status status, const trainrt_error *error)
{
    if (status != TRAINRT_OK) {
        fprintf(stderr, "bench_kernels: %s\n", error->message);
        exit(1);
    }
}

static double seconds_now(const bench *b)
{
    struct timespec now;
    clock_gettime(b->clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Small positive numbers, which are valid for every operand. */
static void fill(const bench *b, const tensor_type *type, void *data)
{
    memset(data, type->dtype == TRAINRT_I32 ? 0 : 0x3c, (size_t)type_bytes(type));
    if (type->dtype == TRAINRT_I32 && b->integers != NULL) {
        memcpy(data, b->integers, (size_t)type_bytes(type));
    }
    if (type->dtype == TRAINRT_U8 && type_bytes(type) == sizeof(step_controls)) {
        ((step_controls *)data)->skips_update = 0;
    }
}

static double best_seconds(const bench *b, const problem *p)
{
    op_signature signature = {
        p->op, p->types, p->types + p->input_count, p->input_count, p->output_count, p->settings, {0}};
    const op_kernel *kernel = cpu_find_kernel(p->op);
    void *operands[RUNS][MOST_OPERANDS] = {{NULL}};
    op_call call = {.signature = &signature, .workspace = b->arena, .context = b->context};
    trainrt_error error = {0};
    int64_t workspace_bytes = 0;
    check(kernel->prepare(b->context, &signature, &call.prepared, &workspace_bytes, &error), &error);
    int copies = 0;
    for (int64_t at = size_round_up(workspace_bytes, ALIGNMENT);
         copies < RUNS && (copies == 0 || at < ROTATION_BYTES); copies++) {
        for (int32_t i = 0; i < p->input_count + p->output_count; i++) {
            if (type_is_present(&p->types[i])) {
                operands[copies][i] = b->arena + at;
                fill(b, &p->types[i], operands[copies][i]);
                at += size_round_up(type_bytes(&p->types[i]), ALIGNMENT);
            }
        }
    }
    double best = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        call.inputs = operands[run % copies];
        call.outputs = call.inputs + p->input_count;
        double start = seconds_now(b);
        check(kernel->run(&call, &error), &error);
        best = fmin(best, seconds_now(b) - start);
    }
    kernel->release(call.prepared);
    return best;
}

static void measure(const bench *b, const char *shape, problem p)
{
    char title[128];
    snprintf(title, sizeof title, "%-9s %-29s %-31s", b->model, p.op, shape);
    if (strstr(title, b->word) == NULL) {
        return;
    }
    double bytes = 0;
    for (int32_t i = 0; i < p.input_count + p.output_count; i++) {
        bool updated = p.output_count == 0 && i >= 3;
        bytes += (double)type_bytes(&p.types[i]) * (updated ? 2 : 1);
    }
    double seconds = best_seconds(b, &p);
    printf("%s %9.3f ms %7.1f %s\n", title, 1e3 * seconds, (p.flops > 0 ? p.flops : bytes) / seconds / 1e9,
           p.flops > 0 ? "GFLOP/s" : "GB/s");
    fflush(stdout);
}

#define T(...) TYPE(b->dtype, __VA_ARGS__)
#define F32(...) TYPE(TRAINRT_F32, __VA_ARGS__)

static const tensor_type none = {0};
static const op_settings plain = {0};

static void linear(const bench *b, int rows, int inputs, int outputs)
{
    char shape[64];
    snprintf(shape, sizeof shape, "%d x %d -> %d", rows, inputs, outputs);
    tensor_type x = T(rows, inputs);
    tensor_type weight = T(outputs, inputs);
    tensor_type y = T(rows, outputs);
    double flops = 2.0 * rows * inputs * outputs;
    measure(b, shape, (problem){"linear", 4, 1, {x, weight, F32(outputs), none, y}, plain, flops});
    measure(b, shape, (problem){"linear_backward_input", 3, 1, {y, weight, none, x}, plain, flops});
    measure(b, shape,
            (problem){"linear_backward_weight", 3, 1, {y, x, none, F32(outputs, inputs)}, plain, flops});
}

/* A frozen weight has no gradient, and may be stored in another dtype. */
static void frozen_linear(const bench *b, int rows, int inputs, int outputs, trainrt_dtype stored)
{
    char shape[64];
    snprintf(shape, sizeof shape, "%d x %d -> %d %s", rows, inputs, outputs, dtype_name(stored));
    tensor_type x = T(rows, inputs);
    tensor_type weight = TYPE(stored, outputs, inputs);
    tensor_type y = T(rows, outputs);
    double flops = 2.0 * rows * inputs * outputs;
    measure(b, shape, (problem){"linear", 4, 1, {x, weight, none, none, y}, plain, flops});
    measure(b, shape, (problem){"linear_backward_input", 3, 1, {y, weight, none, x}, plain, flops});
}

static void convolution(const bench *b, int images, int side, int inputs, int outputs, int window, int stride)
{
    char shape[64];
    snprintf(shape, sizeof shape, "%dx%d^2x%d -> %d %dx%d/%d", images, side, inputs, outputs, window, window,
             stride);
    int output_side = (side - 1) / stride + 1;
    tensor_type x = T(images, side, side, inputs);
    tensor_type weight = T(outputs, window, window, inputs);
    tensor_type dweight = F32(outputs, window, window, inputs);
    tensor_type y = T(images, output_side, output_side, outputs);
    op_settings settings = OP_SETTINGS(convolution_settings, .stride = stride, .padding = window / 2,
                                       .padding_width = window / 2);
    double flops = 2.0 * (double)type_elements(&y) * window * window * inputs;
    measure(b, shape, (problem){"conv2d", 3, 1, {x, weight, none, y}, settings, flops});
    if (inputs > 3) { /* the images themselves need no gradient */
        measure(b, shape, (problem){"conv2d_backward_input", 3, 1, {y, weight, none, x}, settings, flops});
    }
    measure(b, shape, (problem){"conv2d_backward_weight", 3, 1, {y, x, none, dweight}, settings, flops});
}

typedef struct {
    int sequences, length;
    int heads, key_heads, width;
    int window;         /* or 0 */
    bool is_packed;     /* queries, keys and values are one tensor */
    bool has_documents; /* of 20 to 200 tokens, end to end in one sequence */
} attention_shape;

/* Each query's first key and the one after its last. The caller frees them. */
static int32_t *document_ranges(int length)
{
    enum { SHORTEST = 20, LONGEST = 200, STEP = 67 }; /* the step visits every length in turn */
    int32_t *ranges = calloc((size_t)length, 2 * sizeof *ranges);
    if (ranges == NULL) {
        perror("bench_kernels");
        exit(1);
    }
    for (int query = 0, first = 0, end = 0, document = 0; query < length; query++) {
        if (query == end) {
            first = end;
            end += SHORTEST + document++ * STEP % (LONGEST - SHORTEST + 1);
        }
        ranges[2 * query] = first;
        ranges[2 * query + 1] = end;
    }
    return ranges;
}

static void causal_attention(const bench *b, attention_shape a)
{
    char shape[64];
    snprintf(shape, sizeof shape, "%d x %d, %d/%d x %d", a.sequences, a.length, a.heads, a.key_heads,
             a.width);
    if (a.window > 0 || a.has_documents) {
        text_append(shape, sizeof shape, a.has_documents ? ", documents" : ", window %d", a.window);
    }
    attention_settings settings = {.heads = a.heads,
                                   .key_heads = a.key_heads,
                                   .causal = 1,
                                   .sliding_window = a.window,
                                   .scale = 1 / sqrt(a.width),
                                   .sample_queries = a.length};
    int32_t *documents = a.has_documents ? document_ranges(a.length) : NULL;
    double product = 0;
    for (int query = 0; query < a.length; query++) {
        key_range seen =
            attention_keys_seen(&settings, query, a.length, a.has_documents ? documents + 2 * query : NULL);
        product += 2.0 * (double)(seen.end - seen.first) * a.sequences * a.heads * a.width;
    }
    tensor_type y = T(a.sequences, a.length, a.heads * a.width);
    tensor_type q = a.is_packed ? T(a.sequences, a.length, (a.heads + 2 * a.key_heads) * a.width) : y;
    tensor_type k = a.is_packed ? none : T(a.sequences, a.length, a.key_heads * a.width);
    tensor_type ranges = a.has_documents ? TYPE(TRAINRT_I32, 1, a.length, 2) : none;
    tensor_type lse = F32(a.sequences, a.heads, a.length);
    op_settings given = {&settings, sizeof settings};
    const problem problems[] = {
        {"attention", 7, 2, {q, k, k, ranges, none, none, none, y, lse}, given, 2 * product},
        {"attention_backward",
         11,
         3,
         {q, k, k, ranges, none, y, y, lse, none, none, none, q, k, k},
         given,
         5 * product},
    };
    bench with_documents = *b;
    with_documents.integers = documents;
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        measure(&with_documents, shape, problems[i]);
    }
    free(documents);
}

static void transformer_passes(const bench *b, int rows, int width, int classes)
{
    char shape[64];
    snprintf(shape, sizeof shape, "%d rows, width %d", rows, width);
    tensor_type x = T(rows, width);
    tensor_type wide = T(rows, 4 * width);
    tensor_type row = F32(width);
    tensor_type statistics = F32(rows, 2);
    tensor_type logits = T(rows, classes);
    tensor_type targets = TYPE(TRAINRT_I32, rows);
    tensor_type gradient = F32(4 * width * width);
    tensor_type weight = T(4 * width * width);
    tensor_type blocks = TYPE(TRAINRT_U8, 4 * width * width / MOMENT_BLOCK_ELEMENTS, sizeof(moment_block));
    tensor_type controls = TYPE(TRAINRT_U8, sizeof(step_controls));
    op_settings norm = OP_SETTINGS(layer_norm_settings, .epsilon = 1e-5);
    op_settings update = OP_SETTINGS(update_settings, .beta1 = 0.9, .beta2 = 0.99, .momentum = 0.9);
    const problem problems[] = {
        {"add", 2, 1, {x, x, x}, plain, 0},
        {"dropout", 2, 1, {x, controls, x}, OP_SETTINGS(dropout_settings, .probability = 0.1), 0},
        {"gelu", 1, 1, {wide, wide}, plain, 0},
        {"gelu_backward", 2, 1, {wide, wide, wide}, plain, 0},
        {"sum_rows", 2, 1, {wide, none, F32(4 * width)}, plain, 0},
        {"layer_norm", 3, 2, {x, row, row, x, statistics}, norm, 0},
        {"layer_norm_backward_input", 5, 1, {x, x, statistics, row, x, x}, norm, 0},
        {"layer_norm_backward_weights", 5, 2, {x, x, statistics, none, none, row, row}, plain, 0},
        {"softmax_statistics", 3, 1, {logits, targets, none, F32(rows, 4)}, plain, 0},
        {"cross_entropy_backward", 5, 1, {logits, targets, F32(rows, 4), F32(1), F32(1), logits}, plain, 0},
        {"squared_norm", 2, 1, {gradient, none, TYPE(TRAINRT_F64, 1)}, plain, 0},
        {"adamw", 6, 0, {gradient, controls, none, weight, weight, weight}, update, 0},
        {"adamw_8bit", 5, 0, {gradient, controls, none, weight, blocks}, update, 0},
        {"sgd", 5, 0, {gradient, controls, none, weight, weight}, update, 0},
    };
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        measure(b, shape, problems[i]);
    }
}

static void batch_norm(const bench *b, int rows, int channels)
{
    char shape[64];
    snprintf(shape, sizeof shape, "%d x %d", rows, channels);
    tensor_type x = T(rows, channels);
    tensor_type row = F32(channels);
    tensor_type moments = TYPE(TRAINRT_F64, 2, channels);
    tensor_type mask = TYPE(TRAINRT_U8, rows, channels / 8);
    op_settings settings = OP_SETTINGS(batch_norm_settings, .count = rows, .epsilon = 1e-5, .relu = 1);
    const problem problems[] = {
        {"batch_moments", 2, 1, {x, none, moments}, settings, 0},
        {"batch_norm", 5, 2, {x, moments, row, row, none, x, mask}, settings, 0},
        {"batch_norm_backward_weights", 6, 2, {x, x, moments, mask, none, none, row, row}, settings, 0},
        {"batch_norm_backward_input", 7, 1, {x, x, moments, mask, row, row, row, x}, settings, 0},
        {"relu_backward", 2, 1, {x, mask, x}, plain, 0},
    };
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        measure(b, shape, problems[i]);
    }
}

static void gpt(bench *b, const char *name, int sequences, int length, int width, int heads, int classes)
{
    b->model = name;
    linear(b, sequences * length, width, 3 * width);
    linear(b, sequences * length, width, width);
    linear(b, sequences * length, width, 4 * width);
    linear(b, sequences * length, 4 * width, width);
    causal_attention(b, (attention_shape){sequences, length, heads, heads, width / heads, .is_packed = true});
    transformer_passes(b, sequences * length, width, classes);
}

/* SmolLM2-135M's heads on its longest sequence, and then a single head. */
static void long_attention(bench *b)
{
    enum { LENGTH = 8192, HEADS = 9, KEY_HEADS = 3, WIDTH = 64 };
    b->model = "long";
    causal_attention(b, (attention_shape){1, LENGTH, HEADS, KEY_HEADS, WIDTH, .window = 0});
    causal_attention(b, (attention_shape){1, LENGTH, HEADS, KEY_HEADS, WIDTH, .window = 512});
    causal_attention(b, (attention_shape){1, LENGTH, HEADS, KEY_HEADS, WIDTH, .has_documents = true});
    causal_attention(b, (attention_shape){1, LENGTH, 1, 1, 2 * WIDTH, .window = 0});
}

/* LoRA of rank 16 on an 8B model: the feed-forward layers, for one micro-batch and for eight at once. */
static void llama_8b_lora(bench *b)
{
    enum { WIDTH = 4096, INNER = 14336, RANK = 16, TOKENS = 256 };
    b->model = "llama-8b";
    for (int rows = TOKENS; rows <= 8 * TOKENS; rows *= 2) {
        frozen_linear(b, rows, WIDTH, INNER, TRAINRT_BF16);
        frozen_linear(b, rows, INNER, WIDTH, TRAINRT_BF16);
    }
    frozen_linear(b, 1, WIDTH, INNER, TRAINRT_BF16); /* hardly more than the packing */
    frozen_linear(b, 1, WIDTH, INNER, TRAINRT_NF4);
    frozen_linear(b, TOKENS, WIDTH, INNER, TRAINRT_F16);
    frozen_linear(b, TOKENS, WIDTH, INNER, TRAINRT_NF4);
    linear(b, TOKENS, WIDTH, RANK);
    linear(b, TOKENS, RANK, INNER);
}

static void resnet50(bench *b)
{
    enum { IMAGES = 32 };
    b->model = "resnet50";
    convolution(b, IMAGES, 224, 3, 64, 7, 2);
    for (int side = 56, channels = 64; side >= 7; side /= 2, channels *= 2) {
        convolution(b, IMAGES, side, 4 * channels, channels, 1, 1);
        convolution(b, IMAGES, side, channels, channels, 3, 1);
        convolution(b, IMAGES, side, channels, 4 * channels, 1, 1);
        batch_norm(b, IMAGES * side * side, 4 * channels);
    }
    convolution(b, IMAGES, 28, 256, 256, 3, 2);
    convolution(b, IMAGES, 28, 512, 1024, 1, 2);
    tensor_type x = T(IMAGES, 112, 112, 64);
    tensor_type y = T(IMAGES, 56, 56, 64);
    tensor_type index = TYPE(TRAINRT_U8, IMAGES, 56, 56, 64);
    op_settings window = OP_SETTINGS(pool_settings, .window = 3, .stride = 2, .padding = 1);
    measure(b, "32x112^2x64 3x3/2", (problem){"max_pool", 1, 2, {x, y, index}, window, 0});
    measure(b, "32x112^2x64 3x3/2", (problem){"max_pool_backward", 2, 1, {y, index, x}, window, 0});
}

static void resnet20(bench *b)
{
    enum { IMAGES = 128 };
    b->model = "resnet20";
    convolution(b, IMAGES, 28, 1, 16, 3, 1);
    convolution(b, IMAGES, 28, 16, 32, 3, 2);
    for (int side = 28, channels = 16; side >= 7; side /= 2, channels *= 2) {
        convolution(b, IMAGES, side, channels, channels, 3, 1);
        batch_norm(b, IMAGES * side * side, channels);
    }
}

int main(int argc, char **argv)
{
    const char *dtype = argc > 1 ? argv[1] : "f32";
    long threads = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    if (argc > 4 || (!text_equal(dtype, "f32") && !text_equal(dtype, "bf16")) || threads < 1 ||
        threads > 64) {
        fprintf(stderr, "usage: bench_kernels [f32|bf16] [THREADS, up to 64] [WORD]\n");
        return 2;
    }
    bench b = {.dtype = text_equal(dtype, "bf16") ? TRAINRT_BF16 : TRAINRT_F32,
               .clock = threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC,
               .word = argc > 3 ? argv[3] : "",
               .arena = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    if (b.arena == MAP_FAILED) {
        perror("bench_kernels");
        return 1;
    }
    madvise(b.arena, ARENA_BYTES, MADV_HUGEPAGE);
    trainrt_error error = {0};
    check(cpu_context_create((int32_t)threads, &b.context, &error), &error);
    printf("%s, %s, threads: %ld\n", cpu_context_abilities(b.context).instructions, dtype, threads);
    gpt(&b, "gpt2", 4, 512, 768, 12, 8192);
    gpt(&b, "tiny-gpt", 16, 128, 128, 4, 256);
    long_attention(&b);
    llama_8b_lora(&b);
    resnet50(&b);
    resnet20(&b);
    cpu_context_destroy(b.context);
    return 0;
}
