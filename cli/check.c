/* `trainrt check`: tests this machine's device, and prints a table that can go into a bug report. */
#include "base/error.h"
#include "cli/commands.h"
#include "cli/event.h"
#include "cli/job.h"
#include "cli/output.h"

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
    fprintf(stream, ROW_FORMAT, finding->name, marks[finding->verdict], finding->text);
    fflush(stream);
    if (rows->given->prints_json && rows->printed == TRAINRT_OK) {
        rows->printed = print_event(finding, rows->error);
    }
}

trainrt_status check_command(const options *given, trainrt_error *error)
{
    table rows = {.given = given, .error = error};
    trainrt_device_options device = device_of(given);
    fprintf(output_for_text(given), ROW_FORMAT, "trainrt", "", trainrt_version());
    TRY(trainrt_device_check(&device, print_finding, &rows, error));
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
