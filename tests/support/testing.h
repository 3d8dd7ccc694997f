/* What every test includes: CMocka, assertions on statuses, and scratch files. */
#ifndef TESTS_SUPPORT_TESTING_H
#define TESTS_SUPPORT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/error.h"

/* Unlike CMocka's assertions, this tells static analysis that a failed test goes no further. */
#define require(condition, ...)                                                                              \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fail_msg(__VA_ARGS__);                                                                           \
            abort();                                                                                         \
        }                                                                                                    \
    } while (0)

/* In both, `call` passes `&error`, which the macro declares. */
#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        trainrt_error error = {0};                                                                           \
        require((call) == TRAINRT_OK, "%s", error.message);                                                  \
    } while (0)

#define assert_fails(call, expected_status, expected_words)                                                  \
    do {                                                                                                     \
        trainrt_error error = {0};                                                                           \
        assert_int_equal(call, expected_status);                                                             \
        assert_contains(error.message, expected_words);                                                      \
    } while (0)

#define assert_contains(text, words) require(test_contains(text, words), "\"%s\" lacks \"%s\"", text, words)

int test_contains(const char *text, const char *words);

typedef struct {
    char text[512];
} test_path;

/* A path in a folder that is this program's own and is removed when it exits. "" names the folder. */
test_path scratch_path(const char *name);
/* Writes a scratch file, gzipped if its name ends in ".gz". */
test_path scratch_file(const char *name, const void *data, size_t bytes);
test_path scratch_text(const char *name, const char *text);

#endif
