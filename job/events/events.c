/* Calls the program's handler, and remembers its failures and the summary. */
#include "job/events/events.h"

#include <stdio.h>

#include "base/callback.h"
#include "base/memory.h"

static void call_handler(event_sink *self, const char *name, const char *text, const trainrt_fields *fields)
{
    if (!self->handler) {
        return;
    }
    trainrt_event event = {sizeof event, name, text, fields};
    trainrt_error theirs = {0};
    locale_t own_locale = uselocale(self->callers_locale);
    trainrt_status status = self->handler(self->context, &event, &theirs);
    uselocale(own_locale);
    if (self->failure.status == TRAINRT_OK) {
        callback_conclude(status, &theirs, "the event handler", &self->failure);
    }
}

trainrt_status events_take_failure(event_sink *self, trainrt_error *error)
{
    trainrt_status status = self->failure.status;
    self->failure.status = TRAINRT_OK;
    return status == TRAINRT_OK ? TRAINRT_OK : FAIL(error, status, "%s", self->failure.message);
}

trainrt_status events_send(event_sink *self, const char *name, const char *text, const trainrt_fields *fields,
                           trainrt_error *error)
{
    call_handler(self, name, text, fields);
    return events_take_failure(self, error);
}

trainrt_status events_send_summary(event_sink *self, const trainrt_fields *fields, trainrt_error *error)
{
    events_release(self);
    for (int32_t i = 0; i < fields->count; i++) {
        trainrt_field field = fields->items[i];
        if (field.text && !(field.text = text_duplicate(field.text))) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        self->summary.items[self->summary.count++] = field;
    }
    if (events_is_stopped(self)) {
        fields_add_boolean(&self->summary, "interrupted", true);
    }
    self->has_summary = true;
    return events_send(self, "summary", NULL, &self->summary, error);
}

void events_release(event_sink *self)
{
    while (self->summary.count > 0) {
        memory_free((void *)self->summary.items[--self->summary.count].text);
    }
    self->has_summary = false;
}

static void send_line(event_sink *self, const char *name, const char *format, va_list values)
    PRINTF_LIKE(3, 0);

static void send_line(event_sink *self, const char *name, const char *format, va_list values)
{
    event_line line;
    vsnprintf(line.text, sizeof line.text, format, values);
    call_handler(self, name, line.text, NULL);
}

#define DEFINE_LINE_SENDER(function, name)                                                                   \
    void function(event_sink *self, const char *format, ...)                                                 \
    {                                                                                                        \
        va_list values;                                                                                      \
        va_start(values, format);                                                                            \
        send_line(self, name, format, values);                                                               \
        va_end(values);                                                                                      \
    }

DEFINE_LINE_SENDER(events_note, "note")
DEFINE_LINE_SENDER(events_warning, "warning")
DEFINE_LINE_SENDER(events_info, "info")
DEFINE_LINE_SENDER(events_result, "result")

void events_log(void *context, trainrt_log_level level, const char *message)
{
    call_handler(context, level == TRAINRT_WARNING ? "warning" : "note", message, NULL);
}

void events_log_warnings(void *context, trainrt_log_level level, const char *message)
{
    if (level == TRAINRT_WARNING) {
        events_log(context, level, message);
    }
}
