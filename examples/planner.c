/* The planner alone, with kernels and memory that trainrt knows nothing about.
 *
 * The job is not even a network. It recovers the first state of a diffusing rod from its last, by gradient
 * descent through the time steps. Going back needs every state on the way, and the plan fits that into a
 * fifth of the room. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <trainrt.h>

enum {
    CELLS = 4096,
    BYTES = CELLS * sizeof(float),
    TIME_STEPS = 40,
    ITERATIONS = 30,
    MOST_OPS = 2 * TIME_STEPS + 2
};

static trainrt_error failure;

static void check(trainrt_status status)
{
    if (status != TRAINRT_OK) {
        fprintf(stderr, "%s\n", failure.message);
        exit(1);
    }
}

/* ---- Someone else's kernels ---- */

typedef void kernel(const float *a, const float *b, float *result);

static float curvature(const float *u, int i)
{
    return u[(i + 1) % CELLS] - 2 * u[i] + u[(i + CELLS - 1) % CELLS];
}

static void advance(const float *u, const float *unused, float *next)
{
    (void)unused;
    for (int i = 0; i < CELLS; i++) {
        next[i] = u[i] + 0.2F * curvature(u, i) - 0.01F * u[i] * u[i] * u[i];
    }
}

static void retreat(const float *gradient, const float *u, float *earlier)
{
    for (int i = 0; i < CELLS; i++) {
        earlier[i] = gradient[i] + 0.2F * curvature(gradient, i) - 0.03F * u[i] * u[i] * gradient[i];
    }
}

static void subtract(const float *a, const float *b, float *difference)
{
    for (int i = 0; i < CELLS; i++) {
        difference[i] = a[i] - b[i];
    }
}

static void descend(const float *gradient, const float *unused, float *guess)
{
    (void)unused;
    for (int i = 0; i < CELLS; i++) {
        guess[i] -= gradient[i];
    }
}

/* ---- One iteration, as a trace ---- */

typedef struct {
    trainrt_trace_builder *builder;
    kernel *kernels[MOST_OPS]; /* by op */
    int32_t guess, observed, miss;
    char *arena, *host;
} job;

static int32_t add_tensor(job *j, const char *name, trainrt_kind kind)
{
    return trainrt_trace_builder_tensor(
        j->builder, &(trainrt_tensor_entry){sizeof(trainrt_tensor_entry), name, BYTES, .kind = kind});
}

/* The op reads `a` and `b`, and writes its result or, if that is the guess, updates it. */
static int32_t add_op(job *j, const char *name, kernel *run, int32_t a, int32_t b, int32_t result)
{
    int32_t updates = result == j->guess;
    trainrt_op_entry op = {sizeof op,
                           name,
                           .seconds = 5e-6,
                           .reads = (int32_t[]){a, b},
                           .read_count = 2,
                           .writes = &result,
                           .write_count = !updates,
                           .updates = &result,
                           .update_count = updates};
    int32_t index = trainrt_trace_builder_op(j->builder, &op);
    if (index >= 0) {
        j->kernels[index] = run;
    }
    return result;
}

static trainrt_trace *describe(job *j)
{
    trainrt_trace_options options = {sizeof options, "rod", .out_bytes_per_s = 1e9, .in_bytes_per_s = 1e9};
    check(trainrt_trace_builder_create(&options, &j->builder, &failure));
    j->guess = add_tensor(j, "guess", TRAINRT_PARAMETER);
    j->observed = add_tensor(j, "observed", TRAINRT_INPUT);
    int32_t states[TIME_STEPS + 1] = {j->guess};
    for (int t = 0; t < TIME_STEPS; t++) {
        states[t + 1] =
            add_op(j, "advance", advance, states[t], states[t], add_tensor(j, "state", TRAINRT_ACTIVATION));
    }
    j->miss = add_op(j, "compare", subtract, states[TIME_STEPS], j->observed,
                     add_tensor(j, "miss", TRAINRT_OUTPUT));
    int32_t gradient = j->miss;
    for (int t = TIME_STEPS - 1; t >= 0; t--) {
        gradient =
            add_op(j, "retreat", retreat, gradient, states[t], add_tensor(j, "gradient", TRAINRT_GRADIENT));
    }
    add_op(j, "descend", descend, gradient, gradient, j->guess);
    trainrt_trace *trace;
    check(trainrt_trace_builder_finish(j->builder, &trace, &failure));
    trainrt_trace_builder_destroy(j->builder);
    return trace;
}

/* ---- Carrying out a plan. The host is plain memory here, and could be a disk or another machine. ---- */

static trainrt_status do_task(void *context, const trainrt_task *task, trainrt_error *error)
{
    (void)error;
    const job *j = context;
    if (task->kind == TRAINRT_COPY_OUT) {
        memcpy(j->host + task->host_at, j->arena + task->arena_at, (size_t)task->bytes);
    } else if (task->kind == TRAINRT_COPY_IN) {
        memcpy(j->arena + task->arena_at, j->host + task->host_at, (size_t)task->bytes);
    } else {
        const trainrt_place *result = task->write_count > 0 ? task->writes : task->updates;
        j->kernels[task->index]((float *)(j->arena + task->reads[0].at),
                                (float *)(j->arena + task->reads[1].at), (float *)(j->arena + result->at));
    }
    return TRAINRT_OK;
}

static float *at_home(const job *j, const trainrt_runner *runner, int32_t tensor)
{
    trainrt_home home = {.size = sizeof home};
    check(trainrt_runner_home(runner, tensor, &home, &failure));
    return (float *)(home.arena_at >= 0 ? j->arena + home.arena_at : j->host + home.host_at);
}

/* Returns the squared miss of the last iteration. A share of 0 is no limit. */
static double solve(job *j, const trainrt_trace *trace, double share)
{
    trainrt_plan *plan;
    trainrt_runner *runner;
    trainrt_plan_report planned = {.size = sizeof planned};
    trainrt_runner_report needs = {.size = sizeof needs};
    check(trainrt_plan_create(trace,
                              &(trainrt_plan_options){sizeof(trainrt_plan_options), .budget_share = share},
                              &plan, &failure));
    check(trainrt_plan_describe(plan, &planned, &failure));
    check(trainrt_runner_create(trace, plan, &runner, &failure));
    check(trainrt_runner_describe(runner, &needs, &failure));
    trainrt_plan_destroy(plan);

    j->arena = calloc(1, (size_t)needs.arena_bytes);
    j->host = calloc(1, (size_t)needs.host_bytes);
    if (j->arena == NULL || j->host == NULL) {
        abort();
    }
    float *observed = at_home(j, runner, j->observed);
    for (int i = 0; i < CELLS; i++) {
        observed[i] = 0.5F * sinf(6.28318F * 16 * (float)i / CELLS);
    }
    trainrt_execute_options options = {sizeof options, .handler = do_task, .context = j, .overlaps = 1};
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        check(trainrt_runner_execute(runner, &options, &failure));
    }
    const float *miss = at_home(j, runner, j->miss);
    double sum = 0;
    for (int i = 0; i < CELLS; i++) {
        sum += miss[i] * miss[i];
    }
    printf("%7d bytes, %7d swapped out, %2d replays: squared miss %.6g\n", (int)needs.arena_bytes,
           (int)planned.out_bytes, (int)planned.replays, sum);
    free(j->arena);
    free(j->host);
    trainrt_runner_destroy(runner);
    return sum;
}

int main(void)
{
    job j = {0};
    trainrt_trace *trace = describe(&j);
    double unconstrained = solve(&j, trace, 0);
    double constrained = solve(&j, trace, 0.2);
    trainrt_trace_destroy(trace);
    return constrained == unconstrained && constrained < 1e-6 ? 0 : 1;
}
