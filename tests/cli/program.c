/* Starts the program through the shell, and collects and parses what it prints. */
#include "tests/cli/program.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "base/size.h"
#include "base/text.h"

#define MESSAGES_NAME "messages.txt"

static program start(const char *suffix, const char *format, va_list values) PRINTF_LIKE(2, 0);

static program start(const char *suffix, const char *format, va_list values)
{
    program run = {.status = -1};
    vsnprintf(run.arguments, sizeof run.arguments, format, values);
    text_append(run.arguments, sizeof run.arguments, "%s", suffix);
    char script[sizeof run.arguments + 64];
    snprintf(script, sizeof script, "cd \"$1\" && exec \"$0\" 2>" MESSAGES_NAME " %s", run.arguments);
    test_path folder = scratch_path("");
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0, "cannot make a pipe");
    run.process = fork();
    require(run.process >= 0, "cannot fork");
    if (run.process == 0) {
        dup2(ends[1], STDOUT_FILENO);
        execl("/bin/sh", "sh", "-c", script, PROGRAM_PATH, folder.text, (char *)NULL);
        _exit(127);
    }
    close(ends[1]);
    run.stream = fdopen(ends[0], "r");
    return run;
}

#define START(run, suffix, format)                                                                           \
    va_list values;                                                                                          \
    va_start(values, format);                                                                                \
    program run = start(suffix, format, values);                                                             \
    va_end(values)

/* Closes the stream. NULL counts as empty. */
static char *read_all(FILE *stream)
{
    char *text = NULL;
    size_t capacity = 0;
    if (!stream || getdelim(&text, &capacity, '\0', stream) < 0) {
        free(text);
        text = strdup("");
    }
    if (stream) {
        fclose(stream);
    }
    require(text, "out of memory");
    return text;
}

static void parse_events(program *run)
{
    run->events = json_array();
    for (const char *line = run->output; *line;) {
        size_t length = strcspn(line, "\n");
        json_error_t fault;
        json_t *event = json_loadb(line, length, JSON_REJECT_DUPLICATES, &fault);
        require(event && line[length] == '\n', "trainrt %s: not a line of JSON: %s", run->arguments, line);
        json_array_append_new(run->events, event);
        line += length + 1;
    }
}

void program_wait(program *run)
{
    run->output = read_all(run->stream);
    run->stream = NULL;
    int status;
    struct rusage usage;
    require(wait4(run->process, &status, 0, &usage) == run->process, "cannot wait for the program");
    run->peak_resident_bytes = usage.ru_maxrss * KIB;
    run->status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    run->messages = read_all(fopen(scratch_path(MESSAGES_NAME).text, "re"));
    /* A sanitizer exits with 1, as some runs are meant to. */
    require(!strstr(run->messages, "Sanitizer") && !strstr(run->messages, "runtime error"), "%s",
            run->messages);
    if (strstr(run->arguments, "--json")) {
        parse_events(run);
    }
}

program program_start(const char *format, ...)
{
    START(run, "", format);
    return run;
}

program program_run(const char *format, ...)
{
    START(run, "", format);
    program_wait(&run);
    return run;
}

program program_run_well(const char *format, ...)
{
    START(run, " --json", format);
    program_wait(&run);
    assert_status(&run, 0);
    assert_string_equal(text_in(json_array_get(run.events, json_array_size(run.events) - 1), "event"),
                        "summary");
    return run;
}

void program_release(program *run)
{
    free(run->output);
    free(run->messages);
    json_decref(run->events);
}

void assert_status(const program *run, int status)
{
    require(run->status == status, "trainrt %s\nexits with %d and not %d:\n%s", run->arguments, run->status,
            status, run->messages);
}

void assert_exits(int status, const char *words, const char *format, ...)
{
    START(run, "", format);
    program_wait(&run);
    assert_status(&run, status);
    assert_contains(run.messages, words);
    program_release(&run);
}

void assert_shell(const char *format, ...)
{
    char command[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(command, sizeof command, format, values);
    va_end(values);
    char script[sizeof command + sizeof(test_path) + 16];
    snprintf(script, sizeof script, "cd '%s' && { %s; }", scratch_path("").text, command);
    require(system(script) == 0, "this fails: %s", command);
}

void write_uneven_rows(const char *name, uint64_t seed)
{
    random_stream random = random_start(seed);
    char text[4096] = "";
    for (int row = 0; row < 20; row++) {
        int first = (int)random_below(&random, 8);
        int length = 2 + (int)random_below(&random, 15);
        for (int i = 0; i < length; i++) {
            text_append(text, sizeof text, "%s%d", i == 0 ? "{\"input_ids\":[" : ",", first + i);
        }
        text_append(text, sizeof text, "]}\n");
    }
    scratch_text(name, text);
}

const json_t *event_at(const program *run, const char *kind, size_t index)
{
    for (size_t line = 0; line < json_array_size(run->events); line++) {
        const json_t *event = json_array_get(run->events, line);
        if (text_equal(text_in(event, "event"), kind) && index-- == 0) {
            return event;
        }
    }
    return NULL;
}

size_t event_count(const program *run, const char *kind)
{
    size_t count = 0;
    while (event_at(run, kind, count)) {
        count++;
    }
    return count;
}

double number_in(const json_t *event, const char *key)
{
    const json_t *field = json_object_get(event, key);
    require(json_is_number(field), "the event has no number %s", key);
    return json_number_value(field);
}

const char *text_in(const json_t *event, const char *key)
{
    const char *text = json_string_value(json_object_get(event, key));
    require(text, "the event has no text %s", key);
    return text;
}

double summary_number(const program *run, const char *key)
{
    return number_in(event_at(run, "summary", 0), key);
}

const char *summary_text(const program *run, const char *key)
{
    return text_in(event_at(run, "summary", 0), key);
}

void assert_same_bits(const program *a, const program *b)
{
    size_t steps = event_count(a, "step");
    require(steps > 0 && steps == event_count(b, "step"), "trainrt %s: other steps", b->arguments);
    for (size_t step = 0; step < steps; step++) {
        require(number_in(event_at(a, "step", step), "loss") == number_in(event_at(b, "step", step), "loss"),
                "trainrt %s: another loss at step %zu", b->arguments, step + 1);
    }
    require(text_equal(summary_text(a, "state_hash"), summary_text(b, "state_hash")),
            "trainrt %s: another state", b->arguments);
}
