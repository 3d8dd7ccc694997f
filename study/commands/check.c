/* `trainrt check`: tests this machine's device, sends a table that can go into a bug report, and measures the
 * device for estimates. */
#include <inttypes.h>

#include "base/words/quantities.h"
#include "job/files/output_files.h"
#include "study/commands/commands.h"
#include "study/machines/calibration.h"
#include "study/machines/machines.h"

#define ROW_FORMAT "%-15s %-7s %s"

typedef struct {
    const job_options *options;
    event_sink *events;
    int64_t failures;
    trainrt_error sending; /* the first failure to send a finding */
} check_table;

/* Each row is sent as it comes, so that a crash or a hang leaves those before it. */
static void send_finding(void *context, const trainrt_finding *finding)
{
    static const char *const marks[] = {
        [TRAINRT_MEASURED] = "", [TRAINRT_PASSED] = "ok", [TRAINRT_FAILED] = "FAILED"};
    static const char *const verdicts[] = {
        [TRAINRT_MEASURED] = "measured", [TRAINRT_PASSED] = "passed", [TRAINRT_FAILED] = "failed"};
    check_table *rows = context;
    rows->failures += finding->verdict == TRAINRT_FAILED;
    events_info(rows->events, ROW_FORMAT, finding->name, marks[finding->verdict], finding->text);
    trainrt_fields fields = {.count = 0};
    fields_add_text(&fields, "name", finding->name);
    fields_add_text(&fields, "verdict", verdicts[finding->verdict]);
    fields_add_number(&fields, "value", finding->value);
    fields_add_text(&fields, "text", finding->text);
    if (rows->sending.status == TRAINRT_OK) {
        events_send(rows->events, "finding", NULL, &fields, &rows->sending);
    }
}

static void send_speeds(check_table *rows, const trainrt_machine_report *machine, bool is_remembered)
{
    char text[256];
    snprintf(text, sizeof text, "%s in f32, %s in bf16 and %s of memory at best, over %" PRId64 " ops%s",
             format_with_unit(machine->f32_flops_per_s, "FLOP/s").text,
             format_with_unit(machine->bf16_flops_per_s, "FLOP/s").text,
             format_with_unit(machine->memory_bytes_per_s, "B/s").text, machine->timing_count,
             is_remembered ? "; kept for --machine this" : "");
    send_finding(rows, &(trainrt_finding){.name = "speed", .value = machine->f32_flops_per_s, .text = text});
}

/* A device that is too slow to be measured has not failed, unless its file was asked for. */
static trainrt_status measure(check_table *rows, trainrt_error *error)
{
    const char *path = rows->options->saved_machine_path;
    trainrt_machine *machine;
    trainrt_status status = calibration_measure(rows->options, MEASURE_ALL, rows->events, &machine, error);
    if (status == TRAINRT_INVALID && !path) {
        send_finding(rows, &(trainrt_finding){.name = "speed", .text = error->message});
        return TRAINRT_OK;
    }
    TRY(status);
    trainrt_machine_report report = {.size = sizeof report};
    status = trainrt_machine_describe(machine, &report, error);
    if (status == TRAINRT_OK) {
        send_speeds(rows, &report, machines_remember(rows->options, machine, rows->events));
        status = path ? trainrt_machine_save(machine, path, error) : TRAINRT_OK;
    }
    trainrt_machine_destroy(machine);
    return status;
}

trainrt_status check_command(trainrt_job *handle, trainrt_error *error)
{
    check_table rows = {.options = &handle->options, .events = &handle->events};
    TRY(output_files_check(rows.options, error));
    trainrt_device_options device = job_device_options(rows.options, rows.events);
    events_info(rows.events, ROW_FORMAT, "trainrt", "", trainrt_version());
    TRY(trainrt_device_check(&device, send_finding, &rows, error));
    if (rows.failures == 0 && rows.sending.status == TRAINRT_OK && !events_is_stopped(rows.events)) {
        TRY(measure(&rows, error));
    }
    if (rows.sending.status != TRAINRT_OK) {
        *error = rows.sending;
        return rows.sending.status;
    }
    trainrt_fields fields = {.count = 0};
    fields_add_boolean(&fields, "passed", rows.failures == 0);
    fields_add_integer(&fields, "failures", rows.failures);
    TRY(events_send_summary(rows.events, &fields, error));
    if (rows.failures > 0) {
        return FAIL(error, TRAINRT_DEVICE_ERROR,
                    "the device fails its check; please report the table, and until then train on another");
    }
    return TRAINRT_OK;
}
