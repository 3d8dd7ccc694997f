/* Decodes the first samples with marks round what is learnt, and measures the lengths of all. */
#include "job/setup/preview.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/size.h"
#include "data/tokenizer/tokenizer.h"
#include "job/setup/sources.h"

#define SHOWN_CLASSES 20
/* Begins each line of a sample, so that none can pass for a line of ours. */
#define MARGIN "  | "

typedef struct {
    const job_options *options;
    event_sink *events;
    const dataset *data;
    tokenizer *words; /* NULL if there is none that we implement */
    bool has_bytes;   /* each token is one */
    int32_t *tokens;
    int32_t *labels;
    int64_t count;
    byte_list text;
    byte_list line; /* of that text, as it is sent */
    int64_t *samples_by_length;
} viewer;

typedef struct {
    int64_t samples;
    int64_t tokens;
    int64_t targets;
} token_totals;

static int64_t count_targets(const viewer *view)
{
    int64_t targets = 0;
    for (int64_t i = 0; i < view->count; i++) {
        targets += view->labels[i] != DATA_NO_TARGET;
    }
    return targets;
}

/* A token without a spelling is shown as its number. */
static trainrt_status append_token(viewer *view, int32_t token, trainrt_error *error)
{
    int32_t before = view->text.count;
    if (view->words) {
        TRY(tokenizer_decode(view->words, token, &view->text, error));
    } else if (view->has_bytes && token <= UINT8_MAX) {
        TRY(byte_list_append(&view->text, (text_span){&(char){(char)token}, 1}, error));
    }
    char number[16];
    snprintf(number, sizeof number, "<%d>", token);
    return view->text.count > before ? TRAINRT_OK
                                     : byte_list_append(&view->text, span_of_text(number), error);
}

/* Puts what is learnt between two marks. A label that differs from its token, as it does under a mask, is
 * shown after an arrow. */
static trainrt_status decode_sample(viewer *view, const char *opening, const char *closing,
                                    trainrt_error *error)
{
    view->text.count = 0;
    for (int64_t i = 0; i < view->count; i++) {
        bool is_learnt = view->labels[i] != DATA_NO_TARGET;
        bool begins = is_learnt && (i == 0 || view->labels[i - 1] == DATA_NO_TARGET);
        bool ends = is_learnt && (i + 1 == view->count || view->labels[i + 1] == DATA_NO_TARGET);
        TRY(byte_list_append(&view->text, span_of_text(begins ? opening : ""), error));
        TRY(append_token(view, view->tokens[i], error));
        if (is_learnt && view->labels[i] != view->tokens[i] && opening[0]) {
            TRY(byte_list_append(&view->text, span_of_text("→"), error));
            TRY(append_token(view, view->labels[i], error));
        }
        TRY(byte_list_append(&view->text, span_of_text(ends ? closing : ""), error));
    }
    return TRAINRT_OK;
}

/* A zero byte would end the event's text, so it is spelled out. */
static trainrt_status send_line(viewer *view, text_span text, trainrt_error *error)
{
    view->line.count = 0;
    TRY(byte_list_append(&view->line, span_of_text(MARGIN), error));
    for (int64_t i = 0; i < text.bytes; i++) {
        text_span byte = text.start[i] ? (text_span){text.start + i, 1} : span_of_text("\\x00");
        TRY(byte_list_append(&view->line, byte, error));
    }
    return events_send(view->events, "result", span_of_list(&view->line).start, NULL, error);
}

static trainrt_status send_lines(viewer *view, trainrt_error *error)
{
    for (text_span text = span_of_list(&view->text); text.bytes > 0;) {
        int64_t line_break = span_find(text, span_of_text("\n"));
        int64_t bytes = line_break < 0 ? text.bytes : line_break;
        TRY(send_line(view, (text_span){text.start, bytes}, error));
        text = span_from(text, size_min(bytes + 1, text.bytes));
    }
    return TRAINRT_OK;
}

static trainrt_status show_sample(viewer *view, int64_t index, trainrt_error *error)
{
    TRY(decode_sample(view, "⟦", "⟧", error));
    events_result(view->events, "%s", "");
    events_result(view->events,
                  "sample %" PRId64 ": %" PRId64 " tokens, of which the %" PRId64 " in ⟦ ⟧ are learnt",
                  index + 1, view->count, count_targets(view));
    TRY(send_lines(view, error));
    TRY(decode_sample(view, "", "", error));
    for (int64_t i = 0; i < view->count; i++) {
        view->labels[i] = view->labels[i] == DATA_NO_TARGET ? DATA_IGNORED_LABEL : view->labels[i];
    }
    trainrt_fields fields = {.count = 0};
    fields_add_integers(&fields, "input_ids", view->tokens, view->count);
    fields_add_integers(&fields, "labels", view->labels, view->count);
    fields_add_text(&fields, "text", span_of_list(&view->text).start);
    return events_send(view->events, "sample", NULL, &fields, error);
}

static trainrt_status measure(viewer *view, token_totals *totals, trainrt_error *error)
{
    for (int64_t index = 0; index < totals->samples; index++) {
        TRY(dataset_read_tokens(view->data, DATA_TRAINING, index, view->tokens, view->labels, &view->count,
                                error));
        view->samples_by_length[view->count]++;
        totals->tokens += view->count;
        totals->targets += count_targets(view);
    }
    return TRAINRT_OK;
}

/* The length that this many of the samples do not pass. */
static int64_t length_of_rank(const viewer *view, int64_t rank)
{
    int64_t length = 0;
    for (int64_t seen = view->samples_by_length[0]; seen < rank;) {
        seen += view->samples_by_length[++length];
    }
    return length;
}

static trainrt_fields begin_summary(const dataset_report *report)
{
    int64_t skipped = 0;
    for (int32_t i = 0; i < report->notice_count; i++) {
        skipped += report->notices[i].is_skipped ? report->notices[i].count : 0;
    }
    trainrt_fields fields = {.count = 0};
    fields_add_integer(&fields, "samples", report->samples[DATA_TRAINING]);
    fields_add_integer(&fields, "test_samples", report->samples[DATA_TEST]);
    fields_add_integer(&fields, "skipped_samples", skipped);
    return fields;
}

static trainrt_status show_lengths(const viewer *view, token_totals totals, trainrt_error *error)
{
    const int64_t lengths[] = {
        length_of_rank(view, 1), length_of_rank(view, size_divide_up(totals.samples, 2)),
        length_of_rank(view, totals.samples - totals.samples / 10), length_of_rank(view, totals.samples)};
    events_result(view->events, "%s", "");
    events_result(view->events,
                  "lengths  from %" PRId64 " to %" PRId64 " tokens; half have at most %" PRId64
                  ", and nine tenths at most %" PRId64,
                  lengths[0], lengths[3], lengths[1], lengths[2]);
    events_result(view->events,
                  "tokens   %" PRId64 " in the training samples, of which %" PRId64 " (%.0f%%) are learnt",
                  totals.tokens, totals.targets, 100 * (double)totals.targets / (double)totals.tokens);
    static const char *const keys[] = {"shortest_tokens", "median_tokens", "p90_tokens", "longest_tokens"};
    trainrt_fields fields = begin_summary(dataset_describe(view->data));
    fields_add_integer(&fields, "tokens", totals.tokens);
    fields_add_integer(&fields, "targets", totals.targets);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        fields_add_integer(&fields, keys[i], lengths[i]);
    }
    return events_send_summary(view->events, &fields, error);
}

/* Data that is tokens already needs no tokenizer, so one that cannot be read only costs the spellings. */
static trainrt_status open_tokenizer(viewer *view, const char *folder, trainrt_error *error)
{
    view->has_bytes = !folder;
    trainrt_status status =
        folder ? tokenizer_create(path_join(folder, "tokenizer.json").text, &view->words, error) : TRAINRT_OK;
    if (status == TRAINRT_INVALID) {
        events_note(view->events, "tokens are shown as numbers: %s", error->message);
    }
    return status == TRAINRT_INVALID ? TRAINRT_OK : status;
}

static trainrt_status show_tokens(viewer *view, const char *tokenizer_folder, trainrt_error *error)
{
    const dataset_report *report = dataset_describe(view->data);
    view->tokens = NEW_ARRAY(int32_t, report->layout.sequence + 1);
    view->labels = NEW_ARRAY(int32_t, report->layout.sequence + 1);
    view->samples_by_length = NEW_ARRAY(int64_t, report->layout.sequence + 2);
    if (!view->tokens || !view->labels || !view->samples_by_length) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    TRY(open_tokenizer(view, tokenizer_folder, error));
    token_totals totals = {.samples = report->samples[DATA_TRAINING]};
    for (int64_t index = 0; index < size_min(view->options->shown_samples, totals.samples); index++) {
        TRY(dataset_read_tokens(view->data, DATA_TRAINING, index, view->tokens, view->labels, &view->count,
                                error));
        TRY(show_sample(view, index, error));
    }
    TRY(measure(view, &totals, error));
    return show_lengths(view, totals, error);
}

static trainrt_status show_images(const dataset_report *report, event_sink *events, trainrt_error *error)
{
    const sample_layout *layout = &report->layout;
    events_result(events, "input    %" PRId64 " x %" PRId64 " x %" PRId64, layout->height, layout->width,
                  layout->channels);
    for (int64_t i = 0; report->class_names && i < size_min(layout->classes, SHOWN_CLASSES); i++) {
        events_result(events, "class %-2" PRId64 " %s", i, report->class_names[i]);
    }
    trainrt_fields fields = begin_summary(report);
    fields_add_integer(&fields, "classes", layout->classes);
    return events_send_summary(events, &fields, error);
}

static trainrt_status show_data(const job_options *options, const model *network, const dataset *data,
                                event_sink *events, trainrt_error *error)
{
    if (dataset_describe(data)->samples[DATA_TRAINING] == TRAINRT_UNLIMITED) {
        return FAIL(error, TRAINRT_INVALID,
                    "--data is needed: a file or a folder, since synthetic data is random");
    }
    sources_tell_data(options, data, events);
    if (!model_reads_tokens(network)) {
        return show_images(dataset_describe(data), events, error);
    }
    viewer view = {.options = options, .events = events, .data = data};
    trainrt_status status = show_tokens(&view, sources_tokenizer_folder(options, network), error);
    tokenizer_destroy(view.words);
    memory_free(view.tokens);
    memory_free(view.labels);
    memory_free(view.text.items);
    memory_free(view.line.items);
    memory_free(view.samples_by_length);
    return status;
}

trainrt_status preview_data(const job_options *options, event_sink *events, trainrt_error *error)
{
    model network = {0};
    dataset *data = NULL;
    trainrt_status status = sources_open_model(options, events, &network, error);
    status = status == TRAINRT_OK ? sources_open_data(options, false, &network, &data, error) : status;
    status = status == TRAINRT_OK ? show_data(options, &network, data, events, error) : status;
    dataset_destroy(data);
    model_close(&network);
    return status;
}
