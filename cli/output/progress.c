/* Draws the progress of a run. */
#include "cli/output/progress.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/output/output.h"

#define BAR_COLUMNS 20
#define USUAL_TERMINAL_COLUMNS 80
#define BAR_INTERVAL_SECONDS 0.1
#define LINE_INTERVAL_SECONDS 5
/* The first steps include profiling and planning, and say little about the pace of the rest. */
#define UNSTEADY_STEPS 3
#define PACE_STEPS 30

progress progress_start(const char *label, int64_t total_steps, int64_t units_per_step, const char *unit)
{
    double now = clock_seconds();
    return (progress){.label = label,
                      .unit = unit,
                      .units_per_step = units_per_step,
                      .total_steps = total_steps,
                      .stepped_at_seconds = now,
                      .printed_at_seconds = now};
}

static int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                           : USUAL_TERMINAL_COLUMNS;
}

static void append_bar(char *line, size_t capacity, double share)
{
    char cells[BAR_COLUMNS + 1] = "";
    memset(cells, '.', BAR_COLUMNS);
    memset(cells, '#', (size_t)(share * BAR_COLUMNS));
    text_append(line, capacity, "[%s] ", cells);
}

static void print_line(const progress *bar, int64_t step, double loss, bool as_bar)
{
    char line[256] = "";
    text_append(line, sizeof line, "%-8s ", bar->label);
    if (as_bar) {
        append_bar(line, sizeof line, (double)step / (double)bar->total_steps);
    }
    text_append(line, sizeof line, "%" PRId64 "/%" PRId64 "  loss %.4f  %s %s/s", step, bar->total_steps,
                loss, format_quantity((double)bar->units_per_step / bar->pace_seconds).text, bar->unit);
    if (step < bar->total_steps) {
        double seconds_left = (double)(bar->total_steps - step) * bar->pace_seconds;
        text_append(line, sizeof line, "  %s left", format_seconds(ceil(seconds_left)).text);
    }
    if (as_bar) {
        /* A line that wrapped could not be drawn over. */
        output_erase_bar();
        fprintf(stderr, "%.*s%s", terminal_columns() - 1, line,
                step == bar->total_steps && !bar->is_brief ? "\n" : "");
    } else {
        fprintf(stderr, "%s\n", line);
    }
}

void progress_update(progress *bar, int64_t step, double loss)
{
    double now = clock_seconds();
    int64_t averaged_steps = size_min(size_max(++bar->updates - UNSTEADY_STEPS + 1, 1), PACE_STEPS);
    bar->pace_seconds += (now - bar->stepped_at_seconds - bar->pace_seconds) / (double)averaged_steps;
    bar->stepped_at_seconds = now;

    bool as_bar = output_shows_bar();
    bool is_due = now - bar->printed_at_seconds >= (as_bar ? BAR_INTERVAL_SECONDS : LINE_INTERVAL_SECONDS);
    if (is_due || (!bar->is_brief && (bar->updates == 1 || step == bar->total_steps))) {
        print_line(bar, step, loss, as_bar);
        bar->printed_at_seconds = now;
    }
}

void progress_resume(progress *bar)
{
    bar->stepped_at_seconds = clock_seconds();
}
