/* All that passes between a job and the program that runs it: events out, and the request to stop in.
 * include/trainrt_job.h lists the events. */
#ifndef JOB_EVENTS_EVENTS_H
#define JOB_EVENTS_EVENTS_H

#include <locale.h>
#include <stdatomic.h>

#include "base/text.h"
#include "job/events/fields.h"

/* The small jobs that make up a sweep or a calibration share their parent's. */
typedef struct {
    trainrt_event_handler *handler; /* may be NULL */
    void *context;
    locale_t callers_locale; /* which the handler runs in */
    atomic_bool is_stopped;
    trainrt_error failure;  /* of the handler, until events_take_failure has passed it on */
    trainrt_fields summary; /* it owns its texts */
    bool has_summary;
} event_sink;

/* `text` and `fields` may be NULL. It fails if the handler does, or did at an event that returns nothing. */
trainrt_status events_send(event_sink *self, const char *name, const char *text, const trainrt_fields *fields,
                           trainrt_error *error);
/* Sends the event "summary", and keeps it as the job's result. It adds "interrupted" after a stop. */
trainrt_status events_send_summary(event_sink *self, const trainrt_fields *fields, trainrt_error *error);

/* Each sends a line of text, as the event of its name. The line is cut at 16 KiB. */
void events_note(event_sink *self, const char *format, ...) PRINTF_LIKE(2, 3);
void events_warning(event_sink *self, const char *format, ...) PRINTF_LIKE(2, 3);
void events_info(event_sink *self, const char *format, ...) PRINTF_LIKE(2, 3);
void events_result(event_sink *self, const char *format, ...) PRINTF_LIKE(2, 3);
/* For the layers below, with the sink as the context. The second leaves out notes. */
trainrt_log events_log;
trainrt_log events_log_warnings;
/* Returns, once, the first failure of the handler at one of those. */
trainrt_status events_take_failure(event_sink *self, trainrt_error *error);

static inline bool events_is_stopped(const event_sink *self)
{
    return self->is_stopped;
}

void events_release(event_sink *self);

/* A line that is put together in pieces. */
typedef struct {
    char text[16384];
} event_line;

#define LINE_APPEND(line, ...) text_append((line).text, sizeof(line).text, __VA_ARGS__)

#endif
