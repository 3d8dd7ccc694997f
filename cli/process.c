/* Guards the standard descriptors, handles signals and gives Jansson its allocator. */
#include "cli/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/json_memory.h"

/* Wrappers such as timeout(1) pass one signal on twice, which is not a user who insists. */
#define INSISTING_SECONDS 1

/* A signal handler can reach nothing but a global. 0 until the first signal. */
static _Atomic double interrupted_at_seconds;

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
}

static void handle(int signal_number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(signal_number, &action, NULL);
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
    json_memory_install();
    handle(SIGPIPE, SIG_IGN);
    handle(SIGXFSZ, SIG_IGN);
    handle(SIGINT, exit_at_once);
    handle(SIGTERM, exit_at_once);
}

void process_defer_interrupts(void)
{
    handle(SIGINT, note_interrupt);
    handle(SIGTERM, note_interrupt);
}

bool process_is_interrupted(void)
{
    return interrupted_at_seconds != 0;
}
