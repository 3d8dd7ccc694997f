/* Finds where each JSON value ends, by its brackets and quotes, and leaves the parsing to Jansson. */
#include "data/files/json_stream.h"

#include <inttypes.h>
#include <limits.h>

#include "base/path.h"
#include "data/unicode.h"

#define LONGEST_INTEGER_DIGITS 18

/* How far the search for the end of a value has come. */
typedef struct {
    int64_t depth;
    int64_t commas;
    int64_t containers;
    bool is_in_string;
    bool is_escaped;
    bool has_ended;
} value_scan;

/* Gives the buffered bytes from the stream's offset on, which are none only at the end of the file. */
static trainrt_status look_ahead(json_stream *stream, text_span *ahead, trainrt_error *error)
{
    if (stream->offset == stream->chunk_offset + stream->chunk_bytes) {
        stream->chunk_offset = stream->offset;
        stream->chunk_bytes = size_min(stream->source->bytes - stream->offset, DATA_CHUNK_BYTES);
        TRY(data_source_read(stream->source, stream->chunk, stream->chunk_bytes, stream->offset, error));
    }
    *ahead =
        span_from((text_span){stream->chunk, stream->chunk_bytes}, stream->offset - stream->chunk_offset);
    return TRAINRT_OK;
}

trainrt_status json_stream_start(json_stream *stream, const data_source *source, trainrt_error *error)
{
    *stream = (json_stream){.source = source, .line = 1};
    text_span head;
    TRY(look_ahead(stream, &head, error));
    stream->offset = utf8_mark_bytes(head);
    return TRAINRT_OK;
}

void json_stream_finish(json_stream *stream)
{
    memory_free(stream->text.items);
    stream->text = (byte_list){0};
}

static bool is_json_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

trainrt_status json_stream_peek(json_stream *stream, int *next, trainrt_error *error)
{
    for (;; stream->offset++) {
        text_span ahead;
        TRY(look_ahead(stream, &ahead, error));
        if (ahead.bytes == 0 || !is_json_space(ahead.start[0])) {
            *next = ahead.bytes == 0 ? JSON_STREAM_END : (unsigned char)ahead.start[0];
            return TRAINRT_OK;
        }
        stream->line += ahead.start[0] == '\n';
    }
}

/* Returns whether the byte is part of the value. A string that runs into a new line ends the search, so that
 * the fault is reported on its own line. */
static bool scan_byte(value_scan *scan, char byte)
{
    if (scan->is_in_string) {
        scan->is_in_string = scan->is_escaped || byte != '"';
        scan->is_escaped = !scan->is_escaped && byte == '\\';
        scan->has_ended = byte == '\n' || (!scan->is_in_string && scan->depth == 0);
        return byte != '\n';
    }
    bool opens = byte == '{' || byte == '[';
    bool closes = byte == '}' || byte == ']';
    if (scan->depth == 0 && (closes || byte == ',' || is_json_space(byte))) {
        scan->has_ended = true;
        return false;
    }
    scan->is_in_string = byte == '"';
    scan->depth += opens - closes;
    scan->containers += opens;
    scan->commas += byte == ',';
    scan->has_ended = closes && scan->depth == 0;
    return true;
}

static trainrt_status take_text(json_stream *stream, trainrt_error *error)
{
    value_scan scan = {0};
    int64_t first_line = stream->line;
    stream->text.count = 0;
    while (!scan.has_ended && stream->offset < stream->source->bytes) {
        text_span ahead;
        TRY(look_ahead(stream, &ahead, error));
        int64_t taken = 0;
        while (taken < ahead.bytes && !scan.has_ended && scan_byte(&scan, ahead.start[taken])) {
            stream->line += ahead.start[taken++] == '\n';
        }
        if (stream->text.count + taken >= LARGEST_RECORD_BYTES || scan.commas >= LARGEST_RECORD_VALUES ||
            scan.containers > LARGEST_RECORD_CONTAINERS) {
            return FAIL(error, TRAINRT_INVALID,
                        "%s:%" PRId64
                        ": the JSON value that begins here is not closed within the limits of %s, "
                        "%d values and %d lists or objects",
                        stream->source->path, first_line, size_format(LARGEST_RECORD_BYTES).text,
                        LARGEST_RECORD_VALUES, LARGEST_RECORD_CONTAINERS);
        }
        TRY(byte_list_append(&stream->text, span_between(ahead, 0, taken), error));
        stream->offset += taken;
    }
    return TRAINRT_OK;
}

/* Python writes NaN and Infinity, and identifiers may be integers beyond 64 bits. Jansson refuses all these,
 * but they stand in fields that are not read. Each becomes an empty object, which no reader takes for a
 * number. */
static bool replace_odd_numbers(byte_list *text)
{
    value_scan scan = {.depth = 1};
    bool has_replaced = false;
    for (char *place = text->items; place < text->items + text->count; place++) {
        size_t sign = *place == '-';
        size_t bytes = scan.is_in_string ? 0 : strspn(place, "+-.0123456789eENaInfity");
        bool is_odd =
            bytes > 0 && (strncmp(place, "NaN", 3) == 0 || strncmp(place + sign, "Infinity", 8) == 0 ||
                          strspn(place + sign, "0123456789") > LONGEST_INTEGER_DIGITS);
        if (is_odd) {
            memset(place, ' ', bytes);
            place[0] = '{';
            place[1] = '}';
            has_replaced = true;
        }
        scan_byte(&scan, *place);
        place += bytes > 0 ? bytes - 1 : 0;
    }
    return has_replaced;
}

/* Returns NULL on a fault. */
static json_t *parse(text_span text, json_error_t *fault)
{
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_t *value = json_loadb(text.start, (size_t)text.bytes, flags, fault);
    byte_list copy = {0};
    if (!value && byte_list_append(&copy, text, NULL) != TRAINRT_OK) {
        fault->text[0] = '\0';
    } else if (!value && replace_odd_numbers(&copy)) {
        value = json_loadb(copy.items, (size_t)copy.count, flags, fault);
    }
    memory_free(copy.items);
    return value;
}

/* Jansson leaves the text empty when most of its allocations fail. */
static bool is_shortage(const json_error_t *fault)
{
    return fault->text[0] == '\0' || json_error_code(fault) == json_error_out_of_memory;
}

trainrt_status json_parse(text_span text, json_t **value, trainrt_error *error)
{
    json_error_t fault;
    *value = parse(text, &fault);
    if (*value) {
        return TRAINRT_OK;
    }
    return is_shortage(&fault) ? FAIL_OUT_OF_MEMORY(error)
                               : FAIL(error, TRAINRT_INVALID, "this is not valid JSON: %s", fault.text);
}

typedef struct {
    byte_list *text;
    bool is_short_of_memory; /* Jansson goes on after some failed writes */
} json_output;

static int append_piece(const char *piece, size_t bytes, void *context)
{
    json_output *output = context;
    output->is_short_of_memory |=
        byte_list_append(output->text, (text_span){piece, (int64_t)bytes}, NULL) != TRAINRT_OK;
    return output->is_short_of_memory ? -1 : 0;
}

trainrt_status json_append(byte_list *text, const json_t *value, trainrt_error *error)
{
    json_output output = {text, false};
    return json_dump_callback(value, append_piece, &output, JSON_ENCODE_ANY) == 0 &&
                   !output.is_short_of_memory
               ? TRAINRT_OK
               : FAIL_OUT_OF_MEMORY(error);
}

trainrt_status json_stream_value(json_stream *stream, json_t **value, trainrt_error *error)
{
    int next;
    *value = NULL;
    TRY(json_stream_peek(stream, &next, error));
    int64_t first_line = stream->line;
    if (next == ',' || next == ']' || next == '}') {
        return FAIL(error, TRAINRT_INVALID,
                    "%s:%" PRId64 ": a value is missing before '%c'; is there a comma too many?",
                    stream->source->path, first_line, next);
    }
    TRY(take_text(stream, error));
    json_error_t fault;
    *value = parse(span_of_list(&stream->text), &fault);
    if (*value) {
        return TRAINRT_OK;
    }
    if (is_shortage(&fault)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (json_error_code(&fault) == json_error_stack_overflow) {
        return FAIL(error, TRAINRT_INVALID, "%s:%" PRId64 ": the JSON is deeper than the limit of %d levels",
                    stream->source->path, first_line, JSON_PARSER_MAX_DEPTH);
    }
    if (fault.line > 1) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s:%" PRId64 ": the JSON that begins here is not valid at line %" PRId64 ": %s",
                    stream->source->path, first_line, first_line + fault.line - 1, fault.text);
    }
    return FAIL(error, TRAINRT_INVALID, "%s:%" PRId64 ": this is not valid JSON: %s", stream->source->path,
                first_line, fault.text);
}

static trainrt_status expect(json_stream *stream, char wanted, trainrt_error *error)
{
    int next;
    TRY(json_stream_peek(stream, &next, error));
    if (next != wanted) {
        return FAIL(error, TRAINRT_INVALID, "%s:%" PRId64 ": %s where the JSON needs '%c'",
                    stream->source->path, stream->line,
                    next == JSON_STREAM_END ? "the file ends" : "something else stands", wanted);
    }
    stream->offset++;
    return TRAINRT_OK;
}

static trainrt_status visit_member(json_stream *stream, json_visitor *visit, void *context,
                                   trainrt_error *error)
{
    json_t *key;
    TRY(json_stream_value(stream, &key, error));
    trainrt_status status = json_is_string(key)
                                ? expect(stream, ':', error)
                                : FAIL(error, TRAINRT_INVALID, "%s:%" PRId64 ": a key is not a string",
                                       stream->source->path, stream->line);
    if (status == TRAINRT_OK) {
        status = visit(stream, key, context, error);
    }
    json_decref(key);
    return status;
}

trainrt_status json_stream_visit(json_stream *stream, char opening, json_visitor *visit, void *context,
                                 trainrt_error *error)
{
    char closing = opening == '{' ? '}' : ']';
    TRY(expect(stream, opening, error));
    for (bool is_first = true;; is_first = false) {
        int next;
        TRY(json_stream_peek(stream, &next, error));
        if (next == closing || next == JSON_STREAM_END) {
            return expect(stream, closing, error);
        }
        if (!is_first) {
            TRY(expect(stream, ',', error));
        }
        TRY(opening == '{' ? visit_member(stream, visit, context, error)
                           : visit(stream, NULL, context, error));
    }
}

static trainrt_status read_settings(json_stream *stream, const data_source *source, json_t **settings,
                                    trainrt_error *error)
{
    TRY(json_stream_start(stream, source, error));
    TRY(json_stream_value(stream, settings, error));
    if (!json_is_object(*settings)) {
        json_decref(*settings);
        *settings = NULL;
        return FAIL(error, TRAINRT_INVALID, "%s is not a JSON object", source->path);
    }
    return TRAINRT_OK;
}

trainrt_status json_settings_load(const char *folder, const char *name, json_t **settings,
                                  trainrt_error *error)
{
    *settings = NULL;
    path_text path = path_join(folder, name);
    if (!path_is_file(path.text)) {
        return TRAINRT_OK;
    }
    data_source *source;
    TRY(data_source_create(path.text, NULL, &source, error));
    json_stream stream;
    trainrt_status status = read_settings(&stream, source, settings, error);
    json_stream_finish(&stream);
    data_source_destroy(source);
    return status;
}

text_span span_of_json(const json_t *value)
{
    const char *text = json_string_value(value);
    return (text_span){text ? text : "", (int64_t)json_string_length(value)};
}

const char *json_text_at(const json_t *object, const char *key)
{
    return span_of_json(json_object_get(object, key)).start;
}

const json_t *json_value_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}
