/* Runs the real trainrt program in the scratch folder. Its arguments go through the shell, so they may hold
 * quotes and redirections. */
#ifndef TESTS_CLI_PROGRAM_H
#define TESTS_CLI_PROGRAM_H

#include <jansson.h>
#include <stdio.h>
#include <sys/types.h>

#include "tests/support/testing.h"

#define TINY_GPT "--model gpt2 --set layers=2 --set width=32 --set heads=2 --set vocab=256 --set context=16"
#define TINY_MLP "--model mlp --set layers=3 --set width=64"

typedef struct {
    char arguments[1024];
    pid_t process;
    FILE *stream; /* its standard output, while it runs */
    int status;   /* of its exit, or minus the signal that ended it */
    int64_t peak_resident_bytes;
    char *output;
    char *messages; /* its standard error */
    json_t *events; /* an array of the lines of output, if --json was among the arguments */
} program;

/* For a test that meddles with a run. */
program program_start(const char *format, ...) PRINTF_LIKE(1, 2);
void program_wait(program *run);

program program_run(const char *format, ...) PRINTF_LIKE(1, 2);
/* Adds --json, and fails the test unless the run succeeds and ends with a summary. */
program program_run_well(const char *format, ...) PRINTF_LIKE(1, 2);
void program_release(program *run);

void assert_status(const program *run, int status);
/* Asserts the exit status, and that standard error holds the words. */
void assert_exits(int status, const char *words, const char *format, ...) PRINTF_LIKE(3, 4);
/* Asserts that a shell command succeeds in the scratch folder. */
void assert_shell(const char *format, ...) PRINTF_LIKE(1, 2);

/* Writes JSON Lines for TINY_GPT: 20 rows of 2 to 16 ids, which count up from a random one. */
void write_uneven_rows(const char *name, uint64_t seed);

/* The events of one kind; NULL past the last. */
const json_t *event_at(const program *run, const char *kind, size_t index);
size_t event_count(const program *run, const char *kind);
/* These fail the test if the field is absent. */
double number_in(const json_t *event, const char *key);
const char *text_in(const json_t *event, const char *key);
double summary_number(const program *run, const char *key);
const char *summary_text(const program *run, const char *key);

/* Asserts that every loss and the state hash are equal. */
void assert_same_bits(const program *a, const program *b);

#endif
