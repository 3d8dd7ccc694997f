/* Machine files. People write these by hand, so a field that is not known, and may be misspelt, is refused
 * unless it begins with an underscore. */
#include <stdio.h>
#include <string.h>

#include "base/json/document.h"
#include "base/path.h"
#include "base/text.h"
#include "base/unicode.h"
#include "runtime/estimate/machine.h"

#define FORMAT "trainrt-machine"
#define FIELD(name) offsetof(trainrt_machine, name)
/* Far below any real machine. A smaller figure is in TFLOP/s, GB or MHz by mistake. */
#define LEAST_FIGURE 1e5
#define LARGEST_FIGURE 1e24
#define LARGEST_WATTS 1e7

typedef struct {
    const char *key;
    size_t offset;
    bool is_required;
    double least;
    double most;
    const char *example;
} figure;

static const figure FIGURES[] = {
    {"f32_flops_per_s", FIELD(f32_flops_per_s), true, LEAST_FIGURE, LARGEST_FIGURE, "82.6e12"},
    {"tf32_flops_per_s", FIELD(tf32_flops_per_s), false, LEAST_FIGURE, LARGEST_FIGURE, "82.6e12"},
    {"bf16_flops_per_s", FIELD(bf16_flops_per_s), false, LEAST_FIGURE, LARGEST_FIGURE, "165e12"},
    {"memory_bytes_per_s", FIELD(memory_bytes_per_s), true, LEAST_FIGURE, LARGEST_FIGURE, "1008e9"},
    {"compute_efficiency", FIELD(compute_efficiency), false, 1e-3, 1, "0.6"},
    {"memory_efficiency", FIELD(memory_efficiency), false, 1e-3, 1, "0.8"},
    {"launch_seconds", FIELD(launch_seconds), false, 0, 1, "4e-6"},
    {"out_bytes_per_s", FIELD(link.bytes_per_s[TASK_OUT]), true, 1e3, LARGEST_FIGURE, "25e9"},
    {"in_bytes_per_s", FIELD(link.bytes_per_s[TASK_IN]), true, 1e3, LARGEST_FIGURE, "25e9"},
    {"latency_s", FIELD(link.latency_s), false, 0, 1, "1e-5"},
    {"compute_seconds_per_byte", FIELD(link.compute_seconds_per_byte), false, 1e-15, 1e-3, "5e-11"},
    {"host_memory_bytes_per_s", FIELD(host_memory_bytes_per_s), false, LEAST_FIGURE, LARGEST_FIGURE, "60e9"},
    {"disk_read_bytes_per_s", FIELD(link.bytes_per_s[TASK_READ]), false, LEAST_FIGURE, LARGEST_FIGURE,
     "6.5e9"},
    {"disk_write_bytes_per_s", FIELD(link.bytes_per_s[TASK_WRITE]), false, LEAST_FIGURE, LARGEST_FIGURE,
     "5e9"},
    {"clock_hz", FIELD(clock_hz), false, LEAST_FIGURE, LARGEST_FIGURE, "2.52e9"},
    {"busy_watts", FIELD(busy_watts), false, 0, LARGEST_WATTS, "450"},
    {"idle_watts", FIELD(idle_watts), false, 0, LARGEST_WATTS, "150"},
};

static const char *const OTHER_KEYS[] = {"format",      "version",      "like",       "name",
                                         "description", "memory_bytes", "host_bytes", "disk_bytes",
                                         "duplex",      "device",       "threads",    "timings"};

/* ---- Reading ---- */

static bool is_given(const json_t *root, const char *key)
{
    return json_object_get(root, key) != NULL && !json_is_null(json_object_get(root, key));
}

static trainrt_status check_keys(json_t *root, trainrt_error *error)
{
    for (void *at = json_object_iter(root); at != NULL; at = json_object_iter_next(root, at)) {
        const char *key = json_object_iter_key(at);
        char known[640] = "";
        bool is_known = key[0] == '_';
        for (size_t i = 0; i < COUNT_OF(OTHER_KEYS) + COUNT_OF(FIGURES); i++) {
            const char *each =
                i < COUNT_OF(OTHER_KEYS) ? OTHER_KEYS[i] : FIGURES[i - COUNT_OF(OTHER_KEYS)].key;
            is_known = is_known || text_equal(key, each);
            text_append_item(known, sizeof known, each);
        }
        if (!is_known) {
            return FAIL(error, TRAINRT_INVALID, "a machine has no field \"%.60s\"; the fields are %s", key,
                        known);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_figure(const json_t *root, const figure *wanted, trainrt_machine *machine,
                                  trainrt_error *error)
{
    double *value = (double *)((char *)machine + wanted->offset);
    if (!is_given(root, wanted->key) && (!wanted->is_required || *value > 0)) {
        return TRAINRT_OK;
    }
    TRY(json_field_real(root, wanted->key, JSON_REQUIRED, value, error));
    if (!(*value >= wanted->least && *value <= wanted->most)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" is %g, not between %g and %g; write it like %s",
                    wanted->key, *value, wanted->least, wanted->most, wanted->example);
    }
    return TRAINRT_OK;
}

/* A number of bytes, or a size as --budget takes it. */
static trainrt_status read_size(const json_t *root, const char *key, bool is_required, int64_t *bytes,
                                trainrt_error *error)
{
    if (!is_given(root, key) && !is_required) {
        return TRAINRT_OK;
    }
    const char *text = json_string_value(json_object_get(root, key));
    TRY(text != NULL ? size_parse(text, bytes, error)
                     : json_field_whole(root, key, JSON_REQUIRED, bytes, error));
    if ((double)*bytes < LEAST_FIGURE || *bytes > LARGEST_TOTAL_BYTES) {
        return FAIL(error, TRAINRT_INVALID,
                    "\"%s\" is %g bytes, which no machine has; write it like 24e9 or \"24GiB\"", key,
                    (double)*bytes);
    }
    return TRAINRT_OK;
}

/* What does not fit is cut off, between two characters. */
static trainrt_status read_text(const json_t *root, const char *key, char *field, size_t capacity,
                                trainrt_error *error)
{
    const char *text = NULL;
    TRY(json_field_text(root, key, JSON_OPTIONAL, &text, error));
    if (text != NULL) {
        int64_t length = utf8_character_start(span_of_text(text), (int64_t)strnlen(text, capacity - 1));
        snprintf(field, capacity, "%.*s", (int)length, text);
    }
    return TRAINRT_OK;
}

static trainrt_status read_timing(const json_t *record, void *machine, trainrt_error *error)
{
    op_timing timing = {0};
    op_work *work = &timing.work;
    TRY(read_text(record, "kernel", work->kernel, sizeof work->kernel, error));
    TRY(json_field_flag(record, "bf16", &work->is_bf16, error));
    TRY(json_field_real(record, "flops", JSON_REQUIRED, &work->flops, error));
    TRY(json_field_real(record, "bytes", JSON_REQUIRED, &work->bytes, error));
    TRY(json_field_real(record, "weight_bytes", JSON_OPTIONAL, &work->weight_bytes, error));
    TRY(json_field_real(record, "seconds", JSON_REQUIRED, &timing.seconds, error));
    bool has_work =
        work->flops >= 0 && work->flops <= LARGEST_FIGURE && work->bytes >= 1 &&
        work->bytes <= LARGEST_FIGURE &&
        (work->weight_bytes == 0 || (work->weight_bytes >= 1 && work->weight_bytes <= work->bytes));
    if (!has_work || !(timing.seconds > 0 && timing.seconds <= LARGEST_SECONDS)) {
        return FAIL(error, TRAINRT_INVALID, "its flops, bytes or seconds are out of range");
    }
    return machine_add_timing(machine, &timing, error);
}

/* The timings, which are read by now, and the name stay. */
static trainrt_status start_from_defaults(const json_t *root, trainrt_machine *machine, trainrt_error *error)
{
    const char *like = NULL;
    TRY(json_field_text(root, "like", JSON_OPTIONAL, &like, error));
    trainrt_machine usual = {
        .compute_efficiency = USUAL_COMPUTE_EFFICIENCY,
        .memory_efficiency = USUAL_MEMORY_EFFICIENCY,
        .launch_seconds = USUAL_LAUNCH_SECONDS,
        .link = {.present = true, .duplex = true, .latency_s = USUAL_LINK_LATENCY_SECONDS},
        .clock_share = 1};
    if (like != NULL && !machine_find(like, &usual)) {
        return FAIL(error, TRAINRT_INVALID, "\"like\" is \"%.60s\", which is no built-in machine", like);
    }
    memcpy(usual.name, machine->name, sizeof usual.name);
    snprintf(usual.description, sizeof usual.description, "%s%s",
             like != NULL ? "a variant of " : "described by a file", like != NULL ? like : "");
    usual.timings = machine->timings;
    usual.timing_count = machine->timing_count;
    usual.timing_capacity = machine->timing_capacity;
    *machine = usual;
    return TRAINRT_OK;
}

static trainrt_status check_disk(const trainrt_machine *machine, trainrt_error *error)
{
    bool reads = machine->link.bytes_per_s[TASK_READ] > 0;
    bool writes = machine->link.bytes_per_s[TASK_WRITE] > 0;
    if (reads != writes || (machine->disk_bytes > 0 && !reads)) {
        return FAIL(error, TRAINRT_INVALID,
                    "a disk needs both \"disk_read_bytes_per_s\" and \"disk_write_bytes_per_s\"");
    }
    if (reads && text_equal(machine->device, "cpu")) {
        return FAIL(error, TRAINRT_INVALID,
                    "the cpu has no third tier: \"host_bytes\", \"out_bytes_per_s\" and \"in_bytes_per_s\" "
                    "describe its disk");
    }
    return TRAINRT_OK;
}

static trainrt_status read_head(const json_t *root, void *target, trainrt_error *error)
{
    trainrt_machine *machine = target;
    TRY(check_keys((json_t *)root, error));
    TRY(start_from_defaults(root, machine, error));
    TRY(read_text(root, "name", machine->name, sizeof machine->name, error));
    TRY(read_text(root, "description", machine->description, sizeof machine->description, error));
    TRY(read_text(root, "device", machine->device, sizeof machine->device, error));
    if (is_given(root, "threads")) {
        TRY(json_field_index(root, "threads", &machine->threads, error));
    }
    TRY(read_size(root, "memory_bytes", machine->memory_bytes == 0, &machine->memory_bytes, error));
    TRY(read_size(root, "host_bytes", false, &machine->host_bytes, error));
    TRY(read_size(root, "disk_bytes", false, &machine->disk_bytes, error));
    for (size_t i = 0; i < COUNT_OF(FIGURES); i++) {
        TRY(read_figure(root, &FIGURES[i], machine, error));
    }
    TRY(check_disk(machine, error));
    if (!is_given(root, "idle_watts")) {
        machine->idle_watts = USUAL_IDLE_SHARE * machine->busy_watts;
    }
    if (machine->idle_watts > machine->busy_watts) {
        return FAIL(error, TRAINRT_INVALID, "\"idle_watts\" is more than \"busy_watts\"");
    }
    return json_field_flag(root, "duplex", &machine->link.duplex, error);
}

trainrt_status machine_read_file(const char *path, trainrt_machine *machine, trainrt_error *error)
{
    snprintf(machine->name, sizeof machine->name, "%s", path_base_name(path));
    const json_list_reader timings = {"timings", read_timing, machine, .need = JSON_OPTIONAL};
    return json_document_load(path, FORMAT, &timings, 1, read_head, machine, error);
}

/* ---- Writing ---- */

static json_t *make_timing(const void *source, int32_t index)
{
    const op_timing *timing = &((const trainrt_machine *)source)->timings[index];
    return json_pack("{so sb sf sf sf sf}", "kernel", json_of_text(timing->work.kernel), "bf16",
                     timing->work.is_bf16, "flops", timing->work.flops, "bytes", timing->work.bytes,
                     "weight_bytes", timing->work.weight_bytes, "seconds", timing->seconds);
}

trainrt_status trainrt_machine_save(const trainrt_machine *machine, const char *path, trainrt_error *error)
{
    REQUIRE_ARGUMENT(machine, error);
    REQUIRE_ARGUMENT(path, error);
    json_t *head = json_pack("{ss si so so ss si sI sb}", "format", FORMAT, "version", 1, "name",
                             json_of_text(machine->name), "description", json_of_text(machine->description),
                             "device", machine->device, "threads", machine->threads, "memory_bytes",
                             (json_int_t)machine->memory_bytes, "duplex", machine->link.duplex);
    if (machine->host_bytes > 0) {
        head = json_object_with(head, "host_bytes", json_integer(machine->host_bytes));
    }
    if (machine->disk_bytes > 0) {
        head = json_object_with(head, "disk_bytes", json_integer(machine->disk_bytes));
    }
    for (size_t i = 0; i < COUNT_OF(FIGURES); i++) {
        double value = *(const double *)((const char *)machine + FIGURES[i].offset);
        if (value >= FIGURES[i].least) {
            head = json_object_with(head, FIGURES[i].key, json_real(value));
        }
    }
    json_list_writer timings = {"timings", machine->timing_count, make_timing};
    return json_document_save(path, head, &timings, 1, machine, error);
}
