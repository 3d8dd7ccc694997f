/* The only call of Jansson's parser, made safe against allocations that fail. Others use reader.h. */
#ifndef BASE_JSON_PARSER_H
#define BASE_JSON_PARSER_H

#include <jansson.h>

#include "base/span.h"

typedef struct {
    text_span text;              /* of one value, with nothing after it */
    int64_t longest_token_bytes; /* no string with its quotes, number or word in it is longer */
    bool is_cut_off;             /* a string or a bracket is still open at its end */
    size_t jansson_flags;
} json_parser_input;

/* Sets no message. After TRAINRT_INVALID, `fault` has the cause and its place within the text. */
trainrt_status json_parser_run(json_parser_input input, json_t **value, json_error_t *fault);

#endif
