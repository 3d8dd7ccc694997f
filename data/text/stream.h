/* One long stream of tokens, whose samples are its consecutive stretches of one sequence each. */
#ifndef DATA_TEXT_STREAM_H
#define DATA_TEXT_STREAM_H

#include "data/files/array.h"
#include "data/samples/format.h"

typedef struct {
    data_array tokens; /* it owns the source */
    const sample_layout *layout;
    sample_set *set; /* until the stream is finished */
} token_stream;

/* Both make the stream the set's state. The first keeps the origin's file, and the second starts a scratch
 * file to append to. */
trainrt_status token_stream_adopt(data_origin *origin, data_array tokens, sample_set *set,
                                  token_stream **stream, trainrt_error *error);
trainrt_status token_stream_create(const data_context *context, const char *name, int64_t vocabulary,
                                   sample_set *set, token_stream **stream, trainrt_error *error);

/* Empties the list, whose tokens must be in the vocabulary. */
trainrt_status token_stream_append(token_stream *stream, token_list *tokens, trainrt_error *error);
/* Likewise for a file's tokens, which it checks. */
trainrt_status token_stream_append_array(token_stream *stream, const data_array *tokens,
                                         trainrt_error *error);

typedef struct {
    const char *name; /* for messages, as is the next */
    const char *unit;
    bool is_for_testing;
    taught_tokens *taught; /* may be NULL */
} stream_purpose;

/* Checks every token against the vocabulary, and completes the set. */
trainrt_status token_stream_finish(token_stream *stream, stream_purpose purpose, trainrt_error *error);

#endif
