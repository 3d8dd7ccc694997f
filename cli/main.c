/* The trainrt program: finds the command, runs it and turns its status into the exit status. */
#include <stdlib.h>
#include <string.h>

#include "base/processors.h"
#include "base/text.h"
#include "cli/flags/arguments.h"
#include "cli/flags/help.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "cli/process.h"
#include "cli/spinning.h"

static bool asks_for_help(const char *argument)
{
    return text_equal(argument, "help") || text_equal(argument, "--help") || text_equal(argument, "-h");
}

static trainrt_status print_help(const char *name, trainrt_error *error)
{
    if (!name || asks_for_help(name)) {
        help_print_overview();
        return TRAINRT_OK;
    }
    const command *chosen;
    TRY(command_find(name, &chosen, error));
    help_print_command(chosen);
    return TRAINRT_OK;
}

static trainrt_status dispatch(char *const *arguments, options *given, trainrt_error *error)
{
    if (!arguments[0]) {
        help_print_overview();
        return FAIL(error, TRAINRT_INVALID, "a command is needed");
    }
    if (asks_for_help(arguments[0])) {
        return print_help(arguments[1], error);
    }
    if (text_equal(arguments[0], "--version")) {
        printf("trainrt %s\n", trainrt_version());
        return TRAINRT_OK;
    }
    const command *chosen;
    TRY(command_find(arguments[0], &chosen, error));
    TRY(arguments_parse(chosen, arguments + 1, given, error));
    return given->wants_help ? print_help(chosen->name, error) : chosen->run(given, error);
}

static int exit_status_of(trainrt_status status)
{
    switch (status) {
    case TRAINRT_OK:
        return process_is_interrupted() ? EXIT_INTERRUPTED : EXIT_SUCCESS;
    case TRAINRT_INVALID:
        return EXIT_BAD_USAGE;
    case TRAINRT_DOES_NOT_FIT:
        return EXIT_DOES_NOT_FIT;
    default:
        return EXIT_FAILURE;
    }
}

static void print_error(const options *given, const trainrt_error *error)
{
    if (given->prints_json && error->working_budget_bytes > 0) {
        event_begin("does_not_fit");
        event_text("message", error->message);
        event_integer("working_budget_bytes", error->working_budget_bytes);
        event_end(NULL);
    }
    output_flush(NULL);
    output_erase_bar();
    output_print(stderr, "trainrt: %s\n", error->message);
}

/* As a shell would take it, and cut off where it does not fit. */
static void quote_arguments(char *const *arguments, char *text, size_t capacity)
{
    for (; *arguments; arguments++) {
        const char *quote = strpbrk(*arguments, " *?[]()<>|&;$\\\"") ? "'" : "";
        text_append(text, capacity, " %s%s%s", quote, *arguments, quote);
    }
}

int main(int count, char **arguments)
{
    processors_unpin(pthread_self()); /* or the restart and every helper program would get only one core */
    spinning_shorten(arguments);
    process_prepare();
    arguments += count > 0;
    char command_line[2048] = "trainrt";
    quote_arguments(arguments, command_line, sizeof command_line);
    options given = {.command_line = command_line};
    trainrt_error error = {0};
    trainrt_status status = dispatch(arguments, &given, &error);
    if (status == TRAINRT_OK) {
        status = output_flush(&error);
    }
    if (status != TRAINRT_OK) {
        print_error(&given, &error);
    }
    return exit_status_of(status);
}
