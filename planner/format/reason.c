/* Puts a reason into words. */
#include "planner/format/reason.h"

#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "base/text.h"

#define SAY(words, ...) text_append((words)->text, sizeof(words)->text, __VA_ARGS__)

static const char *const refuge_names[] = {
    [WAITS_ON_HOST] = "on the host", [WAITS_ON_DISK] = "on the disk", [WAITS_IN_FILE] = "in its own file"};

static size_text seconds_text(double seconds)
{
    size_text result;
    double scale = seconds >= 1 ? 1 : (seconds >= 1e-3 ? 1e3 : 1e6);
    const char *unit = seconds >= 1 ? "s" : (seconds >= 1e-3 ? "ms" : "us");
    (void)snprintf(result.text, sizeof result.text, "%.4g %s", round(seconds * scale * 10) / 10, unit);
    return result;
}

static void say_swap(reason_text *words, const reason_figures *reason, const char *next_op)
{
    const char *refuge = refuge_names[reason->refuge];
    size_text link = seconds_text(reason->link_seconds);
    if (reason->opening == REASON_STARTS_AWAY) {
        SAY(words, "lives %s between steps", refuge);
    } else {
        SAY(words, "swapped");
    }
    SAY(words, ", which frees %s for the %s before %.100s", size_format(reason->bytes).text,
        seconds_text(reason->idle_seconds).text, next_op);
    if (reason->opening == REASON_STARTS_AWAY) {
        SAY(words, "; the copy in takes %s", link.text);
    } else if (reason->opening == REASON_SWAPPED_UNCHANGED) {
        SAY(words, "; its copy %s is still good, so it costs only %s to copy in", refuge, link.text);
    } else {
        SAY(words, "; it waits %s, and takes %s of the link", refuge, link.text);
    }
    if (reason->refuge != WAITS_ON_HOST && reason->disk_seconds > 0) {
        SAY(words, ", and %s of the disk", seconds_text(reason->disk_seconds).text);
    }
}

static void say_opening(reason_text *words, const reason_figures *reason, const char *names)
{
    size_text bytes = size_format(reason->bytes);
    size_text idle = seconds_text(reason->idle_seconds);
    size_text replay = seconds_text(reason->replay_seconds);
    const char *next_op = names + reason->next_op;
    switch (reason->opening) {
    case REASON_ROOM_FOR_ALL:
        SAY(words, "kept: the budget has room for everything");
        break;
    case REASON_KEPT:
        SAY(words, "kept: its %s are idle for at most %s", bytes.text, idle.text);
        break;
    case REASON_STAYS_AWAY:
    case REASON_ENDS_AWAY:
        SAY(words, "%s %s, which frees %s; no later op needs it",
            reason->opening == REASON_STAYS_AWAY ? "stays" : "ends", refuge_names[reason->refuge],
            bytes.text);
        break;
    case REASON_RECOMPUTED:
        SAY(words, "recomputed, which frees %s for the %s before %.100s, and takes %s to replay %.100s",
            bytes.text, idle.text, next_op, replay.text, names + reason->producer);
        break;
    case REASON_FEEDS_REPLAY:
        SAY(words, "made again in %s only to feed the replay of %.100s, rather than hold %s for %s",
            replay.text, next_op, bytes.text, idle.text);
        break;
    default:
        say_swap(words, reason, next_op);
    }
}

reason_text reason_words(const reason_figures *reason, const char *names)
{
    reason_text words = {""};
    say_opening(&words, reason, names);
    if (reason->remarks & REMARK_HOST_IS_FULL) {
        SAY(&words, "; the host has no room for it at its peak");
    }
    if (reason->remarks & REMARK_SPARES_DISK) {
        SAY(&words, "; room on the host spares the disk %s", seconds_text(reason->disk_seconds).text);
    }
    if (reason->remarks & REMARK_SWAP_COST) {
        SAY(&words, "; copying it out and back would take %s of the link%s",
            seconds_text(reason->link_seconds).text,
            reason->link_seconds > reason->idle_seconds ? ", too long to hide" : "");
    }
    if (reason->remarks & REMARK_REPLAY_COST) {
        SAY(&words, "; making it again would take at least %s", seconds_text(reason->replay_seconds).text);
    }
    if (reason->remarks & REMARK_RUNS_ONCE) {
        SAY(&words, "; the op that makes it may not run again");
    }
    if (reason->remarks & REMARK_OVERRIDE) {
        SAY(&words, "; an override asks for this");
    }
    if (reason->remarks & REMARK_RULE) {
        SAY(&words, "; chosen by the rule of %s", names);
    }
    return words;
}
