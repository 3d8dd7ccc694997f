/* Prints the fields of events as JSON. */
#include "cli/output/event.h"

#include "base/json/event_fields.h"
#include "cli/output/output.h"

static json_writer begin_line(const char *name)
{
    json_writer writer = {.stream = stdout};
    output_erase_bar();
    json_write_open(&writer, NULL, '{');
    json_write_string(&writer, "event", name);
    return writer;
}

static trainrt_status end_line(json_writer *writer, trainrt_error *error)
{
    json_write_close(writer, '}');
    fputc('\n', stdout);
    return output_flush(error);
}

trainrt_status event_print(const char *name, const trainrt_fields *fields, trainrt_error *error)
{
    json_writer writer = begin_line(name);
    trainrt_field field = {.size = sizeof field};
    for (int32_t index = 0; index < trainrt_fields_count(fields); index++) {
        TRY(trainrt_fields_at(fields, index, &field, error));
        json_write_field(&writer, field.name, &field, JSON_EXACT_DIGITS);
    }
    return end_line(&writer, error);
}

trainrt_status event_print_does_not_fit(const trainrt_error *refusal, trainrt_error *error)
{
    json_writer writer = begin_line("does_not_fit");
    json_write_string(&writer, "message", refusal->message);
    json_write_integer(&writer, "working_budget_bytes", refusal->working_budget_bytes);
    return end_line(&writer, error);
}
