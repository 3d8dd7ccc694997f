/* Hands each file to its format, and keeps what they make. */
#include "data/text/corpus.h"

#include "base/text.h"
#include "data/files/folder.h"
#include "data/records/form.h"
#include "data/samples/file_kind.h"
#include "data/text/encoder.h"

/* The first that recognizes a file reads it. */
static const record_format *const record_formats[] = {&arrow_records, &json_records, &table_records};

static trainrt_status add_origin(text_corpus *corpus, data_origin *origin, trainrt_error *error)
{
    bool is_document = origin->is_text && path_has_extension(origin->path, ".md");
    for (size_t i = 0; i < COUNT_OF(record_formats) && !is_document; i++) {
        bool is_recognized;
        TRY(record_formats[i]->recognize(origin, &is_recognized, error));
        if (is_recognized) {
            return corpus_add_records(corpus, origin, record_formats[i], error);
        }
    }
    if (form_names_columns(&corpus->context->options->columns) && !corpus->has_several_files) {
        return FAIL(error, TRAINRT_INVALID,
                    "columns are named, but %s is no table with such a header, and no JSON", origin->path);
    }
    return origin->is_text ? corpus_add_plain_text(corpus, origin, error)
                           : corpus_add_tokens(corpus, origin, error);
}

trainrt_status corpus_add_file(text_corpus *corpus, const char *path, trainrt_error *error)
{
    data_origin origin = {.context = corpus->context, .path = path, .is_for_testing = corpus->is_for_testing};
    char head[DATA_HEAD_BYTES];
    trainrt_status status = origin_open_file(&origin, head, error);
    status = status == TRAINRT_OK ? add_origin(corpus, &origin, error) : status;
    data_source_destroy(origin.file);
    return status;
}

/* Only the training data teaches. */
static taught_tokens *taught_by(const text_corpus *corpus)
{
    return corpus->is_for_testing ? NULL : corpus->context->taught;
}

trainrt_status corpus_rows(text_corpus *corpus, row_store **rows, trainrt_error *error)
{
    if (!corpus->rows) {
        sample_set *set;
        TRY(set_list_add(&corpus->sets, &set, error));
        TRY(row_store_create(corpus->context, corpus->name, taught_by(corpus), set, &corpus->rows, error));
    }
    *rows = corpus->rows;
    return TRAINRT_OK;
}

trainrt_status corpus_stream(text_corpus *corpus, token_stream **stream, trainrt_error *error)
{
    if (!corpus->stream) {
        const dataset_options *options = corpus->context->options;
        bool has_only_bytes = !options->tokenizer_folder && !corpus->has_several_files;
        sample_set *set;
        TRY(set_list_add(&corpus->sets, &set, error));
        TRY(token_stream_create(corpus->context, corpus->name,
                                has_only_bytes ? UINT8_MAX + 1 : options->layout.vocabulary, set,
                                &corpus->stream, error));
    }
    *stream = corpus->stream;
    return TRAINRT_OK;
}

trainrt_status corpus_adopt_stream(text_corpus *corpus, data_origin *origin, data_array tokens,
                                   trainrt_error *error)
{
    sample_set *set;
    TRY(set_list_add(&corpus->sets, &set, error));
    return token_stream_adopt(origin, tokens, set, &corpus->stream, error);
}

static trainrt_status count_without_final_space(text_corpus *corpus, const tokenizer *words,
                                                const token_list *tokens, int32_t *count,
                                                trainrt_error *error)
{
    for (*count = tokens->count; words && *count > 0; --*count) {
        corpus->spelling.count = 0;
        TRY(tokenizer_decode(words, tokens->items[*count - 1], &corpus->spelling, error));
        if (corpus->spelling.count == 0 ||
            strspn(corpus->spelling.items, " \t\r\n") < (size_t)corpus->spelling.count) {
            break;
        }
    }
    return TRAINRT_OK;
}

trainrt_status corpus_end_text(text_corpus *corpus, token_list *tokens, int32_t *end, trainrt_error *error)
{
    text_encoder *encoder;
    TRY(text_encoder_of(corpus->context, &encoder, error));
    int32_t count;
    TRY(count_without_final_space(corpus, encoder->words, tokens, &count, error));
    int32_t last = count > 0 ? tokens->items[count - 1] : NO_TOKEN;
    bool has_ended =
        encoder->words && !corpus->context->options->is_of_first_release && last != NO_TOKEN &&
        (last == encoder->end_token || taught_tokens_is_known_stop(corpus->context->taught, last));
    if (!has_ended) {
        TRY(text_encoder_end(encoder, tokens, error));
        count = tokens->count;
        last = encoder->words ? encoder->end_token : NO_TOKEN;
    }
    if (end) {
        *end = count;
    }
    return taught_by(corpus) && last != NO_TOKEN ? taught_tokens_add_stop(taught_by(corpus), last, error)
                                                 : TRAINRT_OK;
}

static trainrt_status refuse_as_empty(const text_corpus *corpus, trainrt_error *error)
{
    const dataset_report *report = corpus->context->report;
    char reasons[700] = "";
    for (const data_notice *notice = report->notices; notice < report->notices + report->notice_count;
         notice++) {
        if (notice->is_skipped) {
            text_append(reasons, sizeof reasons, "%s%s (first at %s)", reasons[0] ? "; or " : "",
                        notice->reason, notice->first_place);
        }
    }
    return reasons[0]
               ? FAIL(error, TRAINRT_INVALID, "all the samples in %s were skipped: %s", corpus->name, reasons)
               : FAIL(error, TRAINRT_INVALID, "%s is empty: it holds no records", corpus->name);
}

trainrt_status corpus_finish(text_corpus *corpus, sample_set *set, trainrt_error *error)
{
    if (corpus->rows) {
        TRY(row_store_finish(corpus->rows, error));
    }
    if (corpus->stream) {
        bool has_bytes = !corpus->has_token_files && !corpus->context->options->tokenizer_folder;
        stream_purpose purpose = {corpus->name, has_bytes ? "byte" : "token", corpus->is_for_testing,
                                  taught_by(corpus)};
        TRY(token_stream_finish(corpus->stream, purpose, error));
    }
    TRY(set_list_join(&corpus->sets, set, error));
    return set->count > 0 ? TRAINRT_OK : refuse_as_empty(corpus, error);
}

void corpus_release(text_corpus *corpus)
{
    set_list_release(&corpus->sets);
    memory_free(corpus->spelling.items);
}
