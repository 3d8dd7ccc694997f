/* Collects what the formats have to tell: samples that were cut or skipped, and files that were not read. */
#include <inttypes.h>

#include "base/text.h"
#include "data/samples/format.h"

static void add_notice(dataset_report *report, data_notice notice, const char *path, int64_t line)
{
    for (int32_t i = 0; i < report->notice_count; i++) {
        if (text_equal(report->notices[i].reason, notice.reason)) {
            report->notices[i].count += notice.count;
            return;
        }
    }
    if (report->notice_count == DATA_LARGEST_NOTICE_COUNT) {
        return;
    }
    /* Of a long path the end tells most. */
    size_t room = sizeof notice.first_place - sizeof ":9223372036854775807";
    text_append(notice.first_place, sizeof notice.first_place, "%s",
                strlen(path) > room ? path + strlen(path) - room : path);
    if (line > 0) {
        text_append(notice.first_place, sizeof notice.first_place, ":%" PRId64, line);
    }
    report->notices[report->notice_count++] = notice;
}

void notice_cut(dataset_report *report, const char *reason, const char *path, int64_t line)
{
    add_notice(report, (data_notice){"sample", "cut", .count = 1, .reason = reason}, path, line);
}

void notice_skipped(dataset_report *report, const char *reason, const char *path, int64_t line)
{
    add_notice(report, (data_notice){"sample", "skipped", .is_skipped = true, .count = 1, .reason = reason},
               path, line);
}

void notice_incomplete(dataset_report *report, const char *reason, const char *path, int64_t line)
{
    add_notice(report, (data_notice){"sample", "incomplete", .count = 1, .reason = reason}, path, line);
}

void notice_unread_keys(dataset_report *report, const char *keys, int32_t count, const char *path)
{
    if (count > 0 && !report->unread_keys[0]) {
        text_append(report->unread_keys, sizeof report->unread_keys, "%s", keys);
        add_notice(report, (data_notice){"key", "not read", .count = count, .reason = report->unread_keys},
                   path, 0);
    }
}

void notice_missing_shards(dataset_report *report, int64_t count, const char *folder)
{
    const char *reason = "the names of the others count more; is the download complete?";
    add_notice(report, (data_notice){"shard", "missing", .count = count, .reason = reason}, folder, 0);
}

void notice_unread(dataset_report *report, const char *reason, const char *path)
{
    add_notice(report, (data_notice){"file", "not read", .count = 1, .reason = reason}, path, 0);
}
