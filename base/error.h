/* Reporting failures: a status for the caller's logic and a message for its user. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdarg.h>

#include "trainrt.h"

#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* `error` may be NULL in all of these. */
void error_set(trainrt_error *error, trainrt_status status, const char *format, ...) PRINTF_LIKE(3, 4);
void error_set_list(trainrt_error *error, trainrt_status status, const char *format, va_list arguments)
    PRINTF_LIKE(3, 0);

/* Puts "context: " before the message. */
void error_add_context(trainrt_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets the error and evaluates to its status: `return FAIL(error, TRAINRT_INVALID, "...")`. */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), (trainrt_status)(status))
#define FAIL_OUT_OF_MEMORY(error) FAIL(error, TRAINRT_OUT_OF_MEMORY, "out of host memory")

/* For public functions: returns from the caller if a pointer that it was given is NULL. */
#define REQUIRE_ARGUMENT(argument, error)                                                                    \
    do {                                                                                                     \
        if ((argument) == NULL) {                                                                            \
            return FAIL(error, TRAINRT_INVALID, "the argument `%s` is NULL", #argument);                     \
        }                                                                                                    \
    } while (0)

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        trainrt_status try_status = (call);                                                                  \
        if (try_status != TRAINRT_OK) {                                                                      \
            return try_status;                                                                               \
        }                                                                                                    \
    } while (0)

#endif
