/* Builds the toy step, and runs its tasks. */
#include "tests/library/toy_step.h"

#include <string.h>

#include "base/random.h"
#include "planner/format/trace.h"

enum { LAYERS = 8 };

#define IDS(...)                                                                                             \
    (const int32_t[])                                                                                        \
    {                                                                                                        \
        __VA_ARGS__                                                                                          \
    }

static int32_t add_tensor(trainrt_trace_builder *builder, const char *name, int64_t bytes, trainrt_kind kind,
                          bool constant)
{
    return trainrt_trace_builder_tensor(builder, &(trainrt_tensor_entry){sizeof(trainrt_tensor_entry), name,
                                                                         bytes, kind, .constant = constant});
}

/* It reads two tensors and makes one. */
static int32_t add_op(trainrt_trace_builder *builder, random_stream *random, int32_t a, int32_t b,
                      trainrt_kind kind, const char *phase)
{
    int32_t made = add_tensor(builder, phase, 512, kind, false);
    trainrt_trace_builder_op(builder,
                             &(trainrt_op_entry){.size = sizeof(trainrt_op_entry),
                                                 .name = phase,
                                                 .phase = phase,
                                                 .seconds = 1e-6 * (double)(1 + random_below(random, 20)),
                                                 .reads = IDS(a, b),
                                                 .read_count = 2,
                                                 .writes = &made,
                                                 .write_count = 1,
                                                 .inplace = IDS(made, a),
                                                 .inplace_count = (int32_t)random_below(random, 2),
                                                 .workspace_bytes = 100 * random_below(random, 3)});
    return made;
}

trainrt_status toy_trace(uint64_t seed, trainrt_trace **trace, trainrt_error *error)
{
    random_stream random = random_start(seed);
    trainrt_trace_builder *builder;
    trainrt_trace_options options = {
        .size = sizeof options, .alignment = 16, .out_bytes_per_s = 4e7, .in_bytes_per_s = 4e7};
    TRY(trainrt_trace_builder_create(&options, &builder, error));
    int32_t weights[LAYERS];
    int32_t values[LAYERS + 1] = {add_tensor(builder, "x", 512, TRAINRT_INPUT, false)};
    for (int layer = 0; layer < LAYERS; layer++) {
        weights[layer] =
            add_tensor(builder, "w", 50 * random_below(&random, 6), TRAINRT_PARAMETER, layer == 1);
        values[layer + 1] =
            add_op(builder, &random, values[layer], weights[layer], TRAINRT_ACTIVATION, "forward");
    }
    int32_t gradient = add_op(builder, &random, values[LAYERS], values[0], TRAINRT_OUTPUT, "forward");
    for (int layer = LAYERS - 1; layer >= 0; layer--) {
        gradient = add_op(builder, &random, gradient, values[layer], TRAINRT_GRADIENT, "backward");
        trainrt_trace_builder_op(builder, &(trainrt_op_entry){.size = sizeof(trainrt_op_entry),
                                                              .name = "update",
                                                              .seconds = 1e-6,
                                                              .reads = &gradient,
                                                              .read_count = 1,
                                                              .updates = &weights[layer],
                                                              .update_count = layer != 1,
                                                              .once = 1});
    }
    trainrt_status status = trainrt_trace_builder_finish(builder, trace, error);
    trainrt_trace_builder_destroy(builder);
    return status;
}

static int64_t bytes_of(const toy_memory *memory, int32_t tensor)
{
    return memory->trace->tensors[tensor].bytes;
}

static void fill(uint8_t *data, int64_t bytes, uint64_t key)
{
    for (int64_t i = 0; i < bytes; i++) {
        data[i] = (uint8_t)random_at(key, (uint64_t)i);
    }
}

static uint64_t mix(uint64_t hash, const uint8_t *data, int64_t bytes)
{
    for (int64_t i = 0; i < bytes; i++) {
        hash = random_at(hash, data[i]);
    }
    return hash;
}

static trainrt_home home_of(const toy_memory *memory, int32_t tensor)
{
    trainrt_home home = {.size = sizeof home};
    assert_ok(trainrt_runner_home(memory->runner, tensor, &home, &error));
    return home;
}

toy_memory toy_memory_create(const trainrt_trace *trace, trainrt_runner *runner)
{
    trainrt_runner_report report = {.size = sizeof report};
    assert_ok(trainrt_runner_describe(runner, &report, &error));
    toy_memory memory = {trace, runner, malloc((size_t)report.arena_bytes), malloc((size_t)report.host_bytes),
                         0};
    for (int32_t id = 0; id < trace->tensor_count; id++) {
        trainrt_home home = home_of(&memory, id);
        if (trace->tensors[id].kind <= TRAINRT_INPUT && home.arena_at >= 0) {
            fill(memory.arena + home.arena_at, bytes_of(&memory, id), (uint64_t)id);
        }
        if (trace->tensors[id].kind <= TRAINRT_INPUT && home.host_at >= 0) {
            fill(memory.host + home.host_at, bytes_of(&memory, id), (uint64_t)id);
        }
    }
    return memory;
}

void toy_memory_release(toy_memory *memory)
{
    free(memory->arena);
    free(memory->host);
}

trainrt_status toy_handler(void *context, const trainrt_task *task, trainrt_error *error)
{
    (void)error;
    toy_memory *memory = context;
    if (task->kind != TRAINRT_RUN) {
        uint8_t *in_arena = memory->arena + task->arena_at;
        uint8_t *on_host = memory->host + task->host_at;
        bool outward = task->kind == TRAINRT_COPY_OUT;
        memcpy(outward ? on_host : in_arena, outward ? in_arena : on_host, (size_t)task->bytes);
        return TRAINRT_OK;
    }
    memory->replays += task->is_replay;
    fill(memory->arena + task->arena_at, task->bytes, 0);
    uint64_t hash = (uint64_t)task->index;
    for (int32_t i = 0; i < task->read_count + task->update_count; i++) {
        trainrt_place place = i < task->read_count ? task->reads[i] : task->updates[i - task->read_count];
        hash = mix(hash, memory->arena + place.at, bytes_of(memory, place.tensor));
    }
    for (int32_t i = 0; i < task->write_count + task->update_count; i++) {
        trainrt_place place = i < task->write_count ? task->writes[i] : task->updates[i - task->write_count];
        fill(memory->arena + place.at, bytes_of(memory, place.tensor), hash);
    }
    return TRAINRT_OK;
}

uint64_t toy_hash(const toy_memory *memory)
{
    uint64_t hash = 0;
    for (int32_t id = 0; id < memory->trace->tensor_count; id++) {
        trainrt_kind kind = memory->trace->tensors[id].kind;
        trainrt_home home = home_of(memory, id);
        if (kind_is_state(kind) || kind == TRAINRT_OUTPUT) {
            require(home.arena_at >= 0 || home.host_at >= 0, "tensor %d has no home", id);
            hash = mix(hash, home.arena_at >= 0 ? memory->arena + home.arena_at : memory->host + home.host_at,
                       bytes_of(memory, id));
        }
    }
    return hash;
}
