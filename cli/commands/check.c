/* `trainrt check`: tests this machine's device, prints a table that can go into a bug report, and measures
 * the device for estimates. */
#include <inttypes.h>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "job/job.h"
#include "job/save.h"
#include "study/machines.h"

#define ROW_FORMAT "%-15s %-7s %s\n"

typedef struct {
    const options *given;
    int64_t failures;
    trainrt_status printed;
    trainrt_error *error;
} table;

static trainrt_status print_event(const trainrt_finding *finding, trainrt_error *error)
{
    static const char *const verdicts[] = {
        [TRAINRT_MEASURED] = "measured", [TRAINRT_PASSED] = "passed", [TRAINRT_FAILED] = "failed"};
    event_begin("finding");
    event_text("name", finding->name);
    event_text("verdict", verdicts[finding->verdict]);
    event_number("value", finding->value);
    event_text("text", finding->text);
    return event_end(error);
}

/* Each row is printed as it comes, so that a crash or a hang leaves those before it. */
static void print_finding(void *context, const trainrt_finding *finding)
{
    static const char *const marks[] = {
        [TRAINRT_MEASURED] = "", [TRAINRT_PASSED] = "ok", [TRAINRT_FAILED] = "FAILED"};
    table *rows = context;
    rows->failures += finding->verdict == TRAINRT_FAILED;
    FILE *stream = output_for_text(rows->given);
    output_print(stream, ROW_FORMAT, finding->name, marks[finding->verdict], finding->text);
    fflush(stream);
    if (rows->given->prints_json && rows->printed == TRAINRT_OK) {
        rows->printed = print_event(finding, rows->error);
    }
}

static void print_speeds(table *rows, const trainrt_machine_report *machine, bool is_remembered)
{
    char text[256];
    snprintf(text, sizeof text, "%s in f32, %s in bf16 and %s of memory at best, over %" PRId64 " ops%s",
             format_with_unit(machine->f32_flops_per_s, "FLOP/s").text,
             format_with_unit(machine->bf16_flops_per_s, "FLOP/s").text,
             format_with_unit(machine->memory_bytes_per_s, "B/s").text, machine->timing_count,
             is_remembered ? "; kept for --machine this" : "");
    print_finding(rows, &(trainrt_finding){.name = "speed", .value = machine->f32_flops_per_s, .text = text});
}

/* A device that is too slow to be measured has not failed, unless its file was asked for. */
static trainrt_status measure(table *rows, trainrt_error *error)
{
    const char *path = rows->given->saved_machine_path;
    trainrt_machine *machine;
    trainrt_status status = machines_measure(rows->given, MEASURE_ALL, &machine, error);
    if (status == TRAINRT_INVALID && !path) {
        print_finding(rows, &(trainrt_finding){.name = "speed", .text = error->message});
        return TRAINRT_OK;
    }
    TRY(status);
    trainrt_machine_report report = {.size = sizeof report};
    status = trainrt_machine_describe(machine, &report, error);
    if (status == TRAINRT_OK) {
        print_speeds(rows, &report, machines_remember(rows->given, machine));
        status = path ? trainrt_machine_save(machine, path, error) : TRAINRT_OK;
    }
    trainrt_machine_destroy(machine);
    return status;
}

trainrt_status check_command(const options *given, trainrt_error *error)
{
    table rows = {.given = given, .error = error};
    TRY(save_check_paths(given, error));
    trainrt_device_options device = device_of(given);
    fprintf(output_for_text(given), ROW_FORMAT, "trainrt", "", trainrt_version());
    TRY(trainrt_device_check(&device, print_finding, &rows, error));
    if (rows.failures == 0 && rows.printed == TRAINRT_OK) {
        TRY(measure(&rows, error));
    }
    TRY(rows.printed);
    if (given->prints_json) {
        event_begin("summary");
        event_truth("passed", rows.failures == 0);
        event_integer("failures", rows.failures);
        TRY(event_end(error));
    }
    if (rows.failures > 0) {
        return FAIL(error, COMMAND_FAILED,
                    "the device fails its check; please report the table, and until then train on another");
    }
    return TRAINRT_OK;
}
