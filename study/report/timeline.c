/* Writes a plan's timeline as Chrome trace events, which Perfetto also reads. The predicted step is one
 * process and the measured step another, each with a thread for each queue. Times are in microseconds. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/output/event.h"
#include "study/report/exports.h"

enum { PREDICTED_PROCESS = 1, MEASURED_PROCESS = 2, WORKSPACE = TRAINRT_OUTPUT + 1 };

static const char *const queue_names[] = {[TRAINRT_QUEUE_COMPUTE] = "compute",
                                          [TRAINRT_QUEUE_OUT] = "copies out",
                                          [TRAINRT_QUEUE_IN] = "copies in"};

/* Viewers count in nanoseconds, and drop a slice that overlaps its neighbour by rounding. */
static double microseconds(double seconds)
{
    return round(1e9 * seconds) / 1e3;
}

static void name_tracks(FILE *stream, int process, const char *name)
{
    fprintf(stream, "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"%s\"}}", process,
            name);
    for (size_t queue = 0; queue < COUNT_OF(queue_names); queue++) {
        fprintf(
            stream,
            ",\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%zu,\"name\":\"thread_name\",\"args\":{\"name\":\"%s\"}}",
            process, 10 * (size_t)process + queue, queue_names[queue]);
    }
}

static trainrt_status describe_span(const analysis *self, const trainrt_span *span, const char **name,
                                    table_row *details, trainrt_error *error)
{
    if (span->queue == TRAINRT_QUEUE_COMPUTE) {
        trainrt_op_report op = {.size = sizeof op};
        TRY(trainrt_trace_op(self->trace, span->index, &op, error));
        *name = op.name;
        row_text(details, "layer", op.layer);
        row_text(details, "phase", op.phase);
        row_text(details, "class", op.op_class);
        return TRAINRT_OK;
    }
    trainrt_tensor_story tensor = {.size = sizeof tensor};
    TRY(trainrt_study_tensor(self->study, span->index, &tensor, error));
    *name = tensor.name;
    row_text(details, "layer", tensor.layer);
    row_text(details, "kind", kind_keys[tensor.kind]);
    row_integer(details, "bytes", tensor.bytes);
    return TRAINRT_OK;
}

static trainrt_status write_spans(FILE *stream, const analysis *self, int process, trainrt_error *error)
{
    static const char *const categories[] = {
        [TRAINRT_QUEUE_COMPUTE] = "run", [TRAINRT_QUEUE_OUT] = "out", [TRAINRT_QUEUE_IN] = "in"};
    for (int64_t index = 0; index < self->totals.span_count; index++) {
        trainrt_span span = {.size = sizeof span};
        const char *name;
        table_row details = {.count = 0};
        TRY(trainrt_study_span(self->study, index, &span, error));
        TRY(describe_span(self, &span, &name, &details, error));
        bool is_measured = process == MEASURED_PROCESS;
        double start = microseconds(is_measured ? span.measured_start_seconds : span.start_seconds);
        double end = microseconds(is_measured ? span.measured_end_seconds : span.end_seconds);
        fprintf(stream,
                ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"ts\":%.3f,\"dur\":%.3f,\"cat\":\"%s\",\"name\":",
                process, 10 * process + (int)span.queue, start, end - start,
                span.is_replay ? "replay" : categories[span.queue]);
        event_write_string(stream, name);
        fputs(",\"args\":", stream);
        row_write_json(stream, &details);
        fputc('}', stream);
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

static void write_counter(FILE *stream, memory_change *changes, size_t count)
{
    int64_t bytes[WORKSPACE + 1] = {0};
    qsort(changes, count, sizeof *changes, compare_moments);
    for (size_t i = 0; i < count; i++) {
        bytes[changes[i].kind] += changes[i].bytes;
        if (i + 1 < count && changes[i + 1].moment == changes[i].moment) {
            continue;
        }
        table_row levels = {.count = 0};
        for (int kind = 0; kind <= WORKSPACE; kind++) {
            row_integer(&levels, kind == WORKSPACE ? "workspace" : kind_keys[kind], bytes[kind]);
        }
        fprintf(stream,
                ",\n{\"ph\":\"C\",\"pid\":%d,\"ts\":%.3f,\"name\":\"bytes\",\"args\":", PREDICTED_PROCESS,
                changes[i].moment);
        row_write_json(stream, &levels);
        fputc('}', stream);
    }
}

static trainrt_status write_memory(FILE *stream, const analysis *self, trainrt_error *error)
{
    int64_t count = 2 * self->totals.block_count;
    memory_change *changes = NEW_ARRAY(memory_change, count);
    trainrt_status status = changes ? list_changes(self, changes, error) : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        write_counter(stream, changes, (size_t)count);
    }
    memory_free(changes);
    return status;
}

trainrt_status timeline_write(FILE *stream, const void *source, trainrt_error *error)
{
    const analysis *self = source;
    fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n", stream);
    name_tracks(stream, PREDICTED_PROCESS,
                text_equal(self->basis, "estimated") ? "predicted, from estimated times" : "predicted");
    TRY(write_spans(stream, self, PREDICTED_PROCESS, error));
    TRY(write_memory(stream, self, error));
    if (self->totals.measured_seconds > 0) {
        fputs(",\n", stream);
        name_tracks(stream, MEASURED_PROCESS, "measured");
        TRY(write_spans(stream, self, MEASURED_PROCESS, error));
    }
    fputs("\n]}\n", stream);
    return TRAINRT_OK;
}
