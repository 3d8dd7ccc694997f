/* Guards the standard descriptors, and handles signals. */
#include "cli/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"

/* Wrappers such as timeout(1) pass one signal on twice, which is not a user who insists. */
#define INSISTING_SECONDS 1

/* A signal handler can reach nothing but globals. */
static _Atomic double interrupted_at_seconds; /* 0 until the first signal */
static trainrt_job *_Atomic running_job;

static void exit_at_once(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_INTERRUPTED);
}

static void note_interrupt(int signal_number)
{
    double now = clock_seconds();
    double first = 0;
    if (!atomic_compare_exchange_strong(&interrupted_at_seconds, &first, now) &&
        now - first >= INSISTING_SECONDS) {
        exit_at_once(signal_number);
    }
    trainrt_job_stop(running_job);
}

/* What is printed to a terminal that is gone is dropped, so that it cannot fail the run. */
static void leave_lost_terminal(int descriptor)
{
    struct termios settings;
    int sink = tcgetattr(descriptor, &settings) != 0 && errno == EIO ? open("/dev/null", O_WRONLY) : -1;
    if (sink >= 0) {
        dup2(sink, descriptor);
        close(sink);
    }
}

/* A terminal that closes sends this more than once, which is never a user who insists. */
static void note_hangup(int signal_number)
{
    (void)signal_number;
    int cause = errno;
    double first = 0;
    atomic_compare_exchange_strong(&interrupted_at_seconds, &first, clock_seconds());
    trainrt_job_stop(running_job);
    leave_lost_terminal(STDOUT_FILENO);
    leave_lost_terminal(STDERR_FILENO);
    errno = cause;
}

static void handle(int signal_number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(signal_number, &action, NULL);
}

/* nohup(1) starts a program with the signal ignored, and so it stays. */
static void handle_hangup(void (*handler)(int))
{
    struct sigaction inherited;
    if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) {
        handle(SIGHUP, handler);
    }
}

void process_prepare(void)
{
    /* Otherwise the next file that is opened, maybe the swap file, would take a closed stream's number and
     * receive what is printed. Writing to the stand-in fails, as it should. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0) {
            _exit(1);
        }
    }

    handle(SIGPIPE, SIG_IGN);
    handle(SIGXFSZ, SIG_IGN);
    handle(SIGINT, exit_at_once);
    handle(SIGTERM, exit_at_once);
    handle_hangup(exit_at_once);
}

void process_defer_interrupts(trainrt_job *job)
{
    running_job = job;
    handle(SIGINT, note_interrupt);
    handle(SIGTERM, note_interrupt);
    handle_hangup(note_hangup);
}

void process_forget_job(void)
{
    running_job = NULL;
}

bool process_is_interrupted(void)
{
    return interrupted_at_seconds != 0;
}
