/* Sends the answer to standard output, and all that accompanies it to standard error. */
#include "cli/output/printer.h"

#include <string.h>

#include "base/text.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "cli/output/resume_hint.h"

static trainrt_status print_line(FILE *stream, const char *text, trainrt_error *error)
{
    output_erase_bar();
    output_write_escaped(stream, text, strlen(text));
    fputc('\n', stream);
    return stream == stdout ? output_flush(error) : TRAINRT_OK;
}

static void print_progress(event_printer *self, const trainrt_fields *fields)
{
    bool is_step = text_equal(trainrt_fields_text(fields, "stage"), "step");
    if (!is_step && trainrt_fields_number(fields, "done") == 1) {
        self->evaluation = (progress_bar){.is_brief = !self->evaluates_only};
    }
    progress_update(is_step ? &self->steps : &self->evaluation, fields);
}

trainrt_status printer_print(event_printer *self, const trainrt_event *event, trainrt_error *error)
{
    const char *name = event->name;
    if (text_equal(name, "note") || text_equal(name, "warning")) {
        output_erase_bar();
        output_print(stderr, "%-8s %s\n", name, event->text);
    } else if (text_equal(name, "info")) {
        return print_line(self->answers_by_info && !self->prints_json ? stdout : stderr, event->text, error);
    } else if (text_equal(name, "begin")) {
        self->steps = (progress_bar){.is_brief = false};
    } else if (text_equal(name, "progress")) {
        print_progress(self, event->fields);
    } else if (text_equal(name, "resumable")) {
        output_erase_bar();
        resume_hint_print(self->arguments, trainrt_fields_text(event->fields, "out"));
    } else if (!self->prints_json) {
        return event->text ? print_line(stdout, event->text, error) : TRAINRT_OK;
    } else if (event->fields && !text_equal(name, "plan")) {
        return event_print(name, event->fields, error);
    }
    return TRAINRT_OK;
}
