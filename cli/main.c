/* The trainrt program: makes a job of its arguments, runs it and turns its status into the exit status. */
#include <stdlib.h>

#include "base/processors.h"
#include "base/text.h"
#include "cli/flags/arguments.h"
#include "cli/flags/help.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "cli/output/printer.h"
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
    TRY(command_named(name, &chosen, error));
    help_print_command(chosen);
    return TRAINRT_OK;
}

typedef struct {
    trainrt_job *job;
    own_flags flags;
    event_printer printer;
    trainrt_error printing; /* the first failure to print */
} invocation;

static trainrt_status handle_event(void *context, const trainrt_event *event, trainrt_error *error)
{
    invocation *self = context;
    if (text_equal(event->name, "begin")) {
        process_defer_interrupts(self->job);
    }
    trainrt_status status = printer_print(&self->printer, event, error);
    if (status != TRAINRT_OK && self->printing.status == TRAINRT_OK) {
        self->printing = *error;
    }
    return status;
}

static trainrt_status run_command(const command *chosen, char *const *arguments, invocation *self,
                                  trainrt_error *error)
{
    TRY(trainrt_job_create(chosen->name, handle_event, self, &self->job, error));
    TRY(arguments_parse(chosen, arguments, self->job, &self->flags, error));
    if (self->flags.wants_help) {
        return print_help(chosen->name, error);
    }
    self->printer = (event_printer){.prints_json = self->flags.prints_json,
                                    .answers_by_info = chosen->answers_by_info,
                                    .evaluates_only = text_equal(chosen->name, "eval"),
                                    .arguments = arguments};
    trainrt_status status = trainrt_job_run(self->job, error);
    /* The library blames "the event handler", of which the user knows nothing. */
    if (status != TRAINRT_OK && self->printing.status == status &&
        text_ends_with(error->message, self->printing.message)) {
        *error = self->printing;
    }
    return status;
}

static trainrt_status dispatch(char *const *arguments, invocation *self, trainrt_error *error)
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
    TRY(command_named(arguments[0], &chosen, error));
    return run_command(chosen, arguments + 1, self, error);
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

static void print_error(const trainrt_error *error, bool prints_json)
{
    if (prints_json && error->working_budget_bytes > 0) {
        event_print_does_not_fit(error, NULL);
    }
    output_flush(NULL);
    output_erase_bar();
    output_print(stderr, "trainrt: %s\n", error->message);
}

int main(int count, char **arguments)
{
    processors_unpin(pthread_self()); /* or the restart and every helper program would get only one core */
    spinning_shorten(arguments);
    process_prepare();
    arguments += count > 0;
    invocation self = {.job = NULL};
    trainrt_error error = {0};
    trainrt_status status = dispatch(arguments, &self, &error);
    process_forget_job();
    trainrt_job_destroy(self.job);
    if (status == TRAINRT_OK) {
        status = output_flush(&error);
    }
    if (status != TRAINRT_OK) {
        print_error(&error, self.flags.prints_json);
    }
    return exit_status_of(status);
}
