/* Jansson 2.14 copies each token into a buffer that grows, and does not notice when the growing fails. It
 * then drops a byte of a string, reads past the buffer's end, or aborts. Its allocator belongs to the whole
 * process, so a library may not replace it.
 *
 * But the buffer never shrinks during a parse. So a text with a long token is parsed as ["xx...x", TEXT], in
 * which the padding is longer than any of its tokens. All the growing happens within the padding, and if
 * errno shows a failure there, the input is ended before the closing quote. Jansson notices every other
 * allocation that fails, although it may blame the text; errno tells the difference there too. */
#include "base/json/parser.h"

#include <errno.h>

#include "base/size.h"

/* The buffer begins with this size, and holds a token, the byte after it and a zero. */
#define FIRST_BUFFER_BYTES 16
#define BYTES_AFTER_TOKEN 2

enum { OPENING, PADDING, SEPARATOR, TEXT, CLOSING, PART_COUNT };

typedef struct {
    text_span parts[PART_COUNT]; /* what is left of each */
    int32_t part;
} padded_text;

static size_t feed(void *buffer, size_t capacity, void *context)
{
    padded_text *self = context;
    while (self->part < PART_COUNT && self->parts[self->part].bytes == 0) {
        self->part++;
    }
    if (self->part == PART_COUNT || (self->part == SEPARATOR && errno == ENOMEM)) {
        return 0;
    }
    text_span *left = &self->parts[self->part];
    size_t bytes = (size_t)size_min(left->bytes, (int64_t)capacity);
    if (self->part == PADDING) {
        memset(buffer, 'x', bytes);
    } else {
        memcpy(buffer, left->start, bytes);
        left->start += bytes;
    }
    left->bytes -= (int64_t)bytes;
    return bytes;
}

static json_t *parse_padded(json_parser_input input, json_error_t *fault)
{
    /* The buffer grows when a token reaches its size, which is even. So a padding of odd length does not make
     * it grow at the closing quote. */
    padded_text text = {.parts = {[OPENING] = span_of_text("[\""),
                                  [PADDING] = {NULL, input.longest_token_bytes | 1},
                                  [SEPARATOR] = span_of_text("\",\n"),
                                  [TEXT] = input.text,
                                  [CLOSING] = span_of_text(input.is_cut_off ? "" : "]")}};
    int64_t bytes_before =
        text.parts[OPENING].bytes + text.parts[PADDING].bytes + text.parts[SEPARATOR].bytes;
    json_t *pair = json_load_callback(feed, &text, input.jansson_flags, fault);
    fault->line--;
    fault->position -= (int)bytes_before;
    json_t *value = json_incref(json_array_get(pair, 1));
    json_decref(pair);
    return value;
}

static trainrt_status parse(json_parser_input input, json_t **value, json_error_t *fault)
{
    errno = 0;
    *value = input.longest_token_bytes + BYTES_AFTER_TOKEN <= FIRST_BUFFER_BYTES
                 ? json_loadb(input.text.start, (size_t)input.text.bytes,
                              input.jansson_flags | JSON_DECODE_ANY, fault)
                 : parse_padded(input, fault);
    if (*value) {
        return TRAINRT_OK;
    }
    return errno == ENOMEM || fault->text[0] == '\0' ? TRAINRT_OUT_OF_MEMORY : TRAINRT_INVALID;
}

trainrt_status json_parser_run(json_parser_input input, json_t **value, json_error_t *fault)
{
    /* malloc may leave ENOMEM behind when it succeeds by a second way, so a shortage must show twice. */
    trainrt_status status = parse(input, value, fault);
    return status == TRAINRT_OUT_OF_MEMORY ? parse(input, value, fault) : status;
}
