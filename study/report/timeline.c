/* Writes a plan's timeline as Chrome trace events, which Perfetto also reads. The predicted step is one
 * process and the measured step another, each with a thread for each queue. Times are in microseconds. */
#include "study/report/timeline.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "study/analysis/analysis.h"

enum { PREDICTED_PROCESS = 1, MEASURED_PROCESS = 2, WORKSPACE = TRAINRT_OUTPUT + 1 };

static const char *const queue_names[] = {[TRAINRT_QUEUE_COMPUTE] = "compute",
                                          [TRAINRT_QUEUE_OUT] = "copies out",
                                          [TRAINRT_QUEUE_IN] = "copies in",
                                          [TRAINRT_QUEUE_DISK] = "disk"};

/* Viewers count in nanoseconds, and drop a slice that overlaps its neighbour by rounding. */
static double microseconds(double seconds)
{
    return round(1e9 * seconds) / 1e3;
}

/* Opens a trace event of the kind that `phase` names, on a line of its own. */
static void open_event(json_writer *writer, const char *phase, int process, const char *name)
{
    json_write_break(writer);
    json_write_open(writer, NULL, '{');
    json_write_string(writer, "ph", phase);
    json_write_integer(writer, "pid", process);
    json_write_string(writer, "name", name);
}

static void close_event(json_writer *writer, const trainrt_fields *arguments)
{
    json_write_open(writer, "args", '{');
    fields_write_json(writer, arguments, TABLE_DIGITS);
    json_write_close(writer, '}');
    json_write_close(writer, '}');
}

static int64_t thread_of(int process, int64_t queue)
{
    return 10 * (int64_t)process + queue;
}

static void close_with_name(json_writer *writer, const char *name)
{
    trainrt_fields arguments = {.count = 0};
    fields_add_text(&arguments, "name", name);
    close_event(writer, &arguments);
}

static void name_tracks(json_writer *writer, const analysis *self, int process, const char *name)
{
    open_event(writer, "M", process, "process_name");
    close_with_name(writer, name);
    size_t count = self->totals.disk_seconds > 0 ? COUNT_OF(queue_names) : TRAINRT_QUEUE_DISK;
    for (size_t queue = 0; queue < count; queue++) {
        open_event(writer, "M", process, "thread_name");
        json_write_integer(writer, "tid", thread_of(process, (int64_t)queue));
        close_with_name(writer, queue_names[queue]);
    }
}

static trainrt_status describe_span(const analysis *self, const trainrt_span *span, const char **name,
                                    trainrt_fields *details, trainrt_error *error)
{
    if (span->queue == TRAINRT_QUEUE_COMPUTE) {
        trainrt_op_report op = {.size = sizeof op};
        TRY(trainrt_trace_op(self->trace, span->index, &op, error));
        *name = op.name;
        fields_add_text(details, "layer", op.layer);
        fields_add_text(details, "phase", op.phase);
        fields_add_text(details, "class", op.op_class);
        return TRAINRT_OK;
    }
    trainrt_tensor_story tensor = {.size = sizeof tensor};
    TRY(trainrt_study_tensor(self->study, span->index, &tensor, error));
    *name = tensor.name;
    fields_add_text(details, "layer", tensor.layer);
    fields_add_text(details, "kind", kind_keys[tensor.kind]);
    fields_add_integer(details, "bytes", tensor.bytes);
    return TRAINRT_OK;
}

static trainrt_status write_spans(json_writer *writer, const analysis *self, int process,
                                  trainrt_error *error)
{
    static const char *const categories[] = {[TRAINRT_QUEUE_COMPUTE] = "run",
                                             [TRAINRT_QUEUE_OUT] = "out",
                                             [TRAINRT_QUEUE_IN] = "in",
                                             [TRAINRT_QUEUE_DISK] = "read"};
    for (int64_t index = 0; index < self->totals.span_count; index++) {
        trainrt_span span = {.size = sizeof span};
        const char *name;
        trainrt_fields details = {.count = 0};
        TRY(trainrt_study_span(self->study, index, &span, error));
        TRY(describe_span(self, &span, &name, &details, error));
        bool is_measured = process == MEASURED_PROCESS;
        double start = microseconds(is_measured ? span.measured_start_seconds : span.start_seconds);
        double end = microseconds(is_measured ? span.measured_end_seconds : span.end_seconds);
        open_event(writer, "X", process, name);
        json_write_integer(writer, "tid", thread_of(process, span.queue));
        json_write_fixed(writer, "ts", start, 3);
        json_write_fixed(writer, "dur", end - start, 3);
        json_write_string(writer, "cat",
                          span.is_replay ? "replay" : (span.is_write ? "write" : categories[span.queue]));
        close_event(writer, &details);
    }
    return TRAINRT_OK;
}

typedef struct {
    double moment;
    int kind;
    int64_t bytes;
} memory_change;

static int compare_moments(const void *a, const void *b)
{
    double first = ((const memory_change *)a)->moment;
    double second = ((const memory_change *)b)->moment;
    return (first > second) - (first < second);
}

static trainrt_status list_changes(const analysis *self, memory_change *changes, trainrt_error *error)
{
    for (int64_t index = 0; index < self->totals.block_count; index++) {
        trainrt_block block = {.size = sizeof block};
        trainrt_tensor_story tensor = {.size = sizeof tensor};
        TRY(trainrt_study_block(self->study, index, &block, error));
        TRY(block.tensor >= 0 ? trainrt_study_tensor(self->study, block.tensor, &tensor, error) : TRAINRT_OK);
        int kind = block.tensor >= 0 ? (int)tensor.kind : WORKSPACE;
        changes[2 * index] = (memory_change){microseconds(block.start_seconds), kind, block.bytes};
        changes[2 * index + 1] = (memory_change){microseconds(block.end_seconds), kind, -block.bytes};
    }
    return TRAINRT_OK;
}

static void write_counter(json_writer *writer, memory_change *changes, size_t count)
{
    int64_t bytes[WORKSPACE + 1] = {0};
    qsort(changes, count, sizeof *changes, compare_moments);
    for (size_t i = 0; i < count; i++) {
        bytes[changes[i].kind] += changes[i].bytes;
        if (i + 1 < count && changes[i + 1].moment == changes[i].moment) {
            continue;
        }
        trainrt_fields levels = {.count = 0};
        for (int kind = 0; kind <= WORKSPACE; kind++) {
            fields_add_integer(&levels, kind == WORKSPACE ? "workspace" : kind_keys[kind], bytes[kind]);
        }
        open_event(writer, "C", PREDICTED_PROCESS, "bytes");
        json_write_fixed(writer, "ts", changes[i].moment, 3);
        close_event(writer, &levels);
    }
}

static trainrt_status write_memory(json_writer *writer, const analysis *self, trainrt_error *error)
{
    int64_t count = 2 * self->totals.block_count;
    memory_change *changes = NEW_ARRAY(memory_change, count);
    trainrt_status status = changes ? list_changes(self, changes, error) : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        write_counter(writer, changes, (size_t)count);
    }
    memory_free(changes);
    return status;
}

trainrt_status timeline_write(FILE *stream, const void *source, trainrt_error *error)
{
    const analysis *self = source;
    json_writer writer = {.stream = stream};
    json_write_open(&writer, NULL, '{');
    json_write_string(&writer, "displayTimeUnit", "ms");
    json_write_open(&writer, "traceEvents", '[');
    name_tracks(&writer, self, PREDICTED_PROCESS,
                text_equal(self->basis, "estimated") ? "predicted, from estimated times" : "predicted");
    TRY(write_spans(&writer, self, PREDICTED_PROCESS, error));
    TRY(write_memory(&writer, self, error));
    if (self->totals.measured_seconds > 0) {
        name_tracks(&writer, self, MEASURED_PROCESS, "measured");
        TRY(write_spans(&writer, self, MEASURED_PROCESS, error));
    }
    json_write_break(&writer);
    json_write_close(&writer, ']');
    json_write_close(&writer, '}');
    fputc('\n', stream);
    return TRAINRT_OK;
}
