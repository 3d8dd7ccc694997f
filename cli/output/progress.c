/* Draws the progress of a run. */
#include "cli/output/progress.h"

#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/size.h"
#include "base/text.h"
#include "base/words/quantities.h"
#include "cli/output/output.h"

#define BAR_COLUMNS 20
#define USUAL_TERMINAL_COLUMNS 80
#define BAR_INTERVAL_SECONDS 0.1
#define LINE_INTERVAL_SECONDS 5
/* The first steps include profiling and planning, and say little about the speed of the rest. */
#define UNSTEADY_STEPS 3
#define AVERAGED_STEPS 30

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

static void print_line(const progress_bar *bar, const trainrt_fields *fields, bool as_bar)
{
    double done = trainrt_fields_number(fields, "done");
    double total = trainrt_fields_number(fields, "total");
    char line[256] = "";
    text_append(line, sizeof line, "%-8s ", trainrt_fields_text(fields, "stage"));
    if (as_bar) {
        append_bar(line, sizeof line, done / total);
    }
    text_append(line, sizeof line, "%.0f/%.0f  loss %.4f  %s %s/s", done, total,
                trainrt_fields_number(fields, "loss"),
                format_quantity(trainrt_fields_number(fields, "units") / bar->mean_seconds).text,
                trainrt_fields_text(fields, "unit"));
    if (done < total) {
        double seconds_left = (total - done) * bar->mean_seconds;
        text_append(line, sizeof line, "  %s left", format_seconds(ceil(seconds_left)).text);
    }
    if (as_bar) {
        /* A line that wrapped could not be drawn over. */
        output_erase_bar();
        fprintf(stderr, "%.*s%s", terminal_columns() - 1, line, done == total && !bar->is_brief ? "\n" : "");
    } else {
        fprintf(stderr, "%s\n", line);
    }
}

void progress_update(progress_bar *bar, const trainrt_fields *fields)
{
    double now = clock_seconds();
    double seconds = trainrt_fields_number(fields, "seconds");
    if (++bar->updates == 1) {
        bar->printed_at_seconds = now - seconds;
    }
    int64_t averaged_steps = size_min(size_max(bar->updates - UNSTEADY_STEPS + 1, 1), AVERAGED_STEPS);
    bar->mean_seconds += (seconds - bar->mean_seconds) / (double)averaged_steps;

    bool as_bar = output_shows_bar();
    bool is_last = trainrt_fields_number(fields, "done") == trainrt_fields_number(fields, "total");
    bool is_due = now - bar->printed_at_seconds >= (as_bar ? BAR_INTERVAL_SECONDS : LINE_INTERVAL_SECONDS);
    if (is_due || (!bar->is_brief && (bar->updates == 1 || is_last))) {
        print_line(bar, fields, as_bar);
        bar->printed_at_seconds = now;
    }
}
