/* Formatting of error messages. */
#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void error_set_list(trainrt_error *error, trainrt_status status, const char *format, va_list arguments)
{
    if (error) {
        int cause = errno;
        error->status = status;
        error->working_budget_bytes = 0;
        vsnprintf(error->message, sizeof error->message, format, arguments);
        errno = cause; /* FAIL evaluates its status again, which may depend on it */
    }
}

void error_set(trainrt_error *error, trainrt_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, status, format, arguments);
    va_end(arguments);
}

void error_add_context(trainrt_error *error, const char *format, ...)
{
    if (!error) {
        return;
    }
    char cause[sizeof error->message];
    memcpy(cause, error->message, sizeof cause);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    text_append(error->message, sizeof error->message, ": %s", cause);
}
