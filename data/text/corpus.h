/* Gathers the samples of one split from any number of files. All rows go into one store, and all running
 * text into one stream, so a thousand shards cost no more than one file. */
#ifndef DATA_TEXT_CORPUS_H
#define DATA_TEXT_CORPUS_H

#include "data/records/record.h"
#include "data/text/rows.h"
#include "data/text/stream.h"

/* The caller sets the fields down to `has_several_files`, and leaves the others zero. */
typedef struct {
    data_context *context;
    const char *name; /* for messages */
    bool is_for_testing;
    bool has_several_files;

    set_list sets; /* of the next two, in the order in which they were first needed */
    row_store *rows;
    token_stream *stream;
    bool has_token_files;
    byte_list spelling; /* room to work in */
} text_corpus;

/* Finds the file's format from its content. */
trainrt_status corpus_add_file(text_corpus *corpus, const char *path, trainrt_error *error);
/* Moves the samples to `set`. */
trainrt_status corpus_finish(text_corpus *corpus, sample_set *set, trainrt_error *error);
void corpus_release(text_corpus *corpus);

/* ---- For the formats ---- */

/* Each is made on the first call. */
trainrt_status corpus_rows(text_corpus *corpus, row_store **rows, trainrt_error *error);
trainrt_status corpus_stream(text_corpus *corpus, token_stream **stream, trainrt_error *error);
/* Makes the stream of a corpus's only file, which is read where it lies. */
trainrt_status corpus_adopt_stream(text_corpus *corpus, data_origin *origin, data_array tokens,
                                   trainrt_error *error);
/* Appends the EOS, unless the text ends with a token at which the model stops, or with one and white space.
 * `*end`, if not NULL, is the place after either. Bytes end in a new line. */
trainrt_status corpus_end_text(text_corpus *corpus, token_list *tokens, int32_t *end, trainrt_error *error);

trainrt_status corpus_add_records(text_corpus *corpus, const data_origin *origin, const record_format *format,
                                  trainrt_error *error);
trainrt_status corpus_add_plain_text(text_corpus *corpus, const data_origin *origin, trainrt_error *error);
trainrt_status corpus_add_tokens(text_corpus *corpus, data_origin *origin, trainrt_error *error);

#endif
