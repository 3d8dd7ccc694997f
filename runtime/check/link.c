/* Times the link to the host, each way and both at once, and how much of a copy hides behind compute.
 * Whole lists of tasks are timed by the host's clock, as a step is. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "ops/layers/product.h"
#include "runtime/check/check.h"
#include "runtime/check/conformance/conformance.h"

/* The arena holds what goes out, what comes in, and the three matrices of a product. The host holds the
 * other ends of the two copies, at the same offsets. */
#define COPY_BYTES (32 * MIB)
#define OUT_AT 0
#define IN_AT COPY_BYTES
#define MATRICES_AT (2 * COPY_BYTES)
#define SMALLEST_SIDE 64
#define LARGEST_SIDE 1024
#define MATRIX_BYTES ((int64_t)sizeof(float) * LARGEST_SIDE * LARGEST_SIDE)
#define WORKSPACE_AT (MATRICES_AT + 3 * MATRIX_BYTES)

#define TIMINGS 3 /* of which the best counts, after a run to warm up */
#define MOST_PRODUCTS 256
#define LEAST_PRODUCTS 8 /* in the time of a copy, unless even the smallest is slower than that */

typedef struct {
    device *target;
    const op_kernel *kernel;
    void *prepared;
    tensor_type input_types[PRODUCT_BASE + 1];
    tensor_type output_type;
    op_signature signature;
    void *inputs[PRODUCT_BASE + 1];
    void *output;
    device_task tasks[2 + MOST_PRODUCTS];
} link_bench;

typedef struct {
    bool copies_out;
    bool copies_in;
    int32_t products;
} workload;

static task_list list_tasks(link_bench *self, workload load)
{
    task_list list = {self->tasks, 0};
    if (load.copies_out) {
        list.tasks[list.task_count++] = device_task_copy(TASK_OUT, "copy", OUT_AT, OUT_AT, COPY_BYTES);
    }
    if (load.copies_in) {
        list.tasks[list.task_count++] = device_task_copy(TASK_IN, "copy", IN_AT, IN_AT, COPY_BYTES);
    }
    op_call call = {&self->signature,
                    self->inputs,
                    &self->output,
                    self->target->arena + WORKSPACE_AT,
                    self->target->kernel_context,
                    self->prepared};
    for (int32_t i = 0; i < load.products; i++) {
        list.tasks[list.task_count++] = (device_task){
            .kind = TASK_RUN, .waits = no_tasks(), .name = "linear", .kernel = self->kernel, .call = call};
    }
    return list;
}

static trainrt_status time_workload(link_bench *self, workload load, double *seconds, trainrt_error *error)
{
    device *target = self->target;
    task_list list = list_tasks(self, load);
    void *loaded = NULL;
    TRY(target->methods->load(target, &list, &loaded, error));
    trainrt_status status = target->methods->execute(target, loaded, NULL, error);
    *seconds = INFINITY;
    for (int timing = 0; timing < TIMINGS && status == TRAINRT_OK; timing++) {
        double start = clock_seconds();
        status = target->methods->execute(target, loaded, NULL, error);
        *seconds = fmin(*seconds, clock_seconds() - start);
    }
    target->methods->unload(target, loaded);
    return status;
}

static void release_product(link_bench *self)
{
    if (self->prepared != NULL && self->kernel->release != NULL) {
        self->kernel->release(self->prepared);
    }
    self->prepared = NULL;
}

static trainrt_status prepare_product(link_bench *self, int64_t side, trainrt_error *error)
{
    release_product(self);
    self->input_types[PRODUCT_X] = self->input_types[PRODUCT_WEIGHT] = self->output_type =
        TYPE(TRAINRT_F32, side, side);
    self->signature = (op_signature){.op = "linear",
                                     .inputs = self->input_types,
                                     .outputs = &self->output_type,
                                     .input_count = COUNT_OF(self->input_types),
                                     .output_count = 1};
    self->inputs[PRODUCT_X] = self->target->arena + MATRICES_AT;
    self->inputs[PRODUCT_WEIGHT] = self->target->arena + MATRICES_AT + MATRIX_BYTES;
    self->output = self->target->arena + MATRICES_AT + 2 * MATRIX_BYTES;
    int64_t workspace_bytes = 0;
    if (self->kernel->prepare != NULL) {
        TRY(self->kernel->prepare(self->target->kernel_context, &self->signature, &self->prepared,
                                  &workspace_bytes, error));
    }
    if (workspace_bytes > CONFORMANCE_ARENA_BYTES - WORKSPACE_AT) {
        return FAIL(error, TRAINRT_DEVICE_ERROR, "a small product wants a workspace of %s",
                    size_format(workspace_bytes).text);
    }
    return TRAINRT_OK;
}

/* Finds a run of products that lasts about twice as long as a copy, on a GPU as on the reference device. */
static trainrt_status size_compute(link_bench *self, double copy_seconds, int32_t *products,
                                   trainrt_error *error)
{
    double seconds = 0;
    /* Twice the side is eight times the work. */
    for (int64_t side = SMALLEST_SIDE;
         side <= LARGEST_SIDE && 8 * seconds * LEAST_PRODUCTS < 4 * copy_seconds; side *= 2) {
        TRY(prepare_product(self, side, error));
        TRY(time_workload(self, (workload){.products = 2}, &seconds, error));
        seconds /= 2;
    }
    *products = (int32_t)fmin(ceil(2 * copy_seconds / seconds), MOST_PRODUCTS);
    return TRAINRT_OK;
}

static trainrt_status measure_overlap(link_bench *self, double copy_seconds, const finding_sink *sink,
                                      trainrt_error *error)
{
    int32_t products = 0;
    double compute_seconds = 0;
    double together_seconds = 0;
    TRY(size_compute(self, copy_seconds, &products, error));
    TRY(time_workload(self, (workload){.products = products}, &compute_seconds, error));
    TRY(time_workload(self, (workload){.copies_in = true, .products = products}, &together_seconds, error));
    double saved_seconds = copy_seconds + compute_seconds - together_seconds;
    double hidden = fmax(fmin(saved_seconds / fmin(copy_seconds, compute_seconds), 1), 0);
    report_finding(sink, "overlap", TRAINRT_MEASURED, hidden,
                   "%.0f%% hidden: a copy in takes %.3g ms, products %.3g ms, and both %.3g ms", 100 * hidden,
                   1e3 * copy_seconds, 1e3 * compute_seconds, 1e3 * together_seconds);
    return TRAINRT_OK;
}

static trainrt_status measure_speed(link_bench *self, workload load, const char *name,
                                    const finding_sink *sink, double *seconds, trainrt_error *error)
{
    TRY(time_workload(self, load, seconds, error));
    bool is_both = load.copies_out && load.copies_in;
    double bytes_per_s = (is_both ? 2 : 1) * (double)COPY_BYTES / *seconds;
    report_finding(sink, name, TRAINRT_MEASURED, bytes_per_s, "%.3g GB/s%s", 1e-9 * bytes_per_s,
                   is_both ? ", the two directions added up" : "");
    return TRAINRT_OK;
}

/* `data` is what both copies carry, and `found` has as much room. */
static trainrt_status check_arrivals(device *target, const float *data, float *found,
                                     const finding_sink *sink, trainrt_error *error)
{
    TRY(target->methods->read(target, TIER_HOST, OUT_AT, found, COPY_BYTES, error));
    bool is_intact = memcmp((const void *)found, (const void *)data, COPY_BYTES) == 0;
    TRY(target->methods->read(target, TIER_DEVICE, IN_AT, found, COPY_BYTES, error));
    is_intact = is_intact && memcmp((const void *)found, (const void *)data, COPY_BYTES) == 0;
    report_finding(sink, "copies", is_intact ? TRAINRT_PASSED : TRAINRT_FAILED, !is_intact, "%s each way %s",
                   size_format(COPY_BYTES).text, is_intact ? "arrive intact" : "arrive changed");
    return TRAINRT_OK;
}

static trainrt_status measure(link_bench *self, float *data, const finding_sink *sink, trainrt_error *error)
{
    device *target = self->target;
    const int64_t count = COPY_BYTES / (int64_t)sizeof *data;
    random_stream random = random_start(0);
    for (int64_t i = 0; i < count; i++) {
        data[i] = (float)random_unit(&random);
    }
    TRY(target->methods->resize(target, TIER_HOST, 2 * COPY_BYTES, 0, error));
    TRY(target->methods->write(target, TIER_DEVICE, OUT_AT, data, COPY_BYTES, error));
    TRY(target->methods->write(target, TIER_HOST, IN_AT, data, COPY_BYTES, error));
    TRY(target->methods->write(target, TIER_DEVICE, MATRICES_AT, data, 2 * MATRIX_BYTES, error));

    double in_seconds = 0;
    double other_seconds = 0;
    TRY(measure_speed(self, (workload){.copies_out = true}, "link_out", sink, &other_seconds, error));
    TRY(measure_speed(self, (workload){.copies_in = true}, "link_in", sink, &in_seconds, error));
    TRY(measure_speed(self, (workload){.copies_out = true, .copies_in = true}, "link_both", sink,
                      &other_seconds, error));
    TRY(measure_overlap(self, in_seconds, sink, error));
    return check_arrivals(target, data, data + count, sink, error);
}

void check_link(device *target, const finding_sink *sink)
{
    trainrt_error failure;
    link_bench *self = NEW(link_bench);
    float *data = memory_allocate(2, COPY_BYTES);
    trainrt_status status = self != NULL && data != NULL ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(&failure);
    if (status == TRAINRT_OK) {
        self->target = target;
        self->kernel = target->methods->find_kernel("linear");
        status = measure(self, data, sink, &failure);
        release_product(self);
    }
    if (status != TRAINRT_OK) {
        report_finding(sink, "copies", TRAINRT_FAILED, 1, "%s", failure.message);
    }
    memory_free(data);
    memory_free(self);
}
