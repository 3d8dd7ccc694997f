/* Finds where each JSON value ends, by its brackets and quotes, and leaves the parsing to Jansson. */
#include "base/json/reader.h"

#include <inttypes.h>

#include "base/json/parser.h"
#include "base/size.h"
#include "base/text.h"
#include "base/unicode.h"

/* Jansson may stop this far before the end of a text that is cut within a character. */
#define LONGEST_CHARACTER_BYTES 4
/* A long integer that becomes a real gains ".0". */
#define REPLACED_NUMBER_GROWTH_BYTES 2
#define ZERO_BYTE_CAUSE "here is a zero byte, which JSON never has; save the file as UTF-8"

/* ---- Faults ---- */

static void explain_by_line(const json_rules *rules, const json_fault *fault, trainrt_error *error)
{
    if (fault->kind == JSON_FAULT_SYNTAX && fault->place.line > fault->first_line) {
        error_set(error, TRAINRT_INVALID, "the JSON that begins here is not valid at line %" PRId64 ": %s",
                  fault->place.line, fault->cause);
    } else if (fault->kind == JSON_FAULT_SYNTAX) {
        error_set(error, TRAINRT_INVALID, "this is not valid JSON: %s", fault->cause);
    } else if (fault->kind == JSON_FAULT_PUNCTUATION) {
        error_set(error, TRAINRT_INVALID, "%s", fault->cause);
    } else if (fault->kind == JSON_FAULT_TOO_DEEP) {
        error_set(error, TRAINRT_INVALID, "the JSON is deeper than the limit of %d levels",
                  JSON_PARSER_MAX_DEPTH);
    } else if (fault->kind == JSON_FAULT_FILE_TOO_LONG) {
        error_set(error, TRAINRT_INVALID, "the file is larger than the limit of %s",
                  size_format(rules->file_bytes).text);
    } else {
        error_set(error, TRAINRT_INVALID,
                  "the JSON value that begins here is not closed within the limits of %s, %d values and %d "
                  "lists or objects",
                  size_format(rules->value_bytes).text, rules->inner_values, rules->inner_containers);
    }
    if (fault->path) {
        error_add_context(error, "%s:%" PRId64, fault->path, fault->first_line);
    }
}

static trainrt_status refuse(const json_stream *stream, json_fault fault, trainrt_error *error)
{
    fault.path = stream->path;
    if (stream->rules.explain) {
        stream->rules.explain(&fault, error);
    } else {
        explain_by_line(&stream->rules, &fault, error);
    }
    if (error && text_reader_is_utf16(stream->reader)) {
        text_append(error->message, sizeof error->message, " (its byte-order mark says UTF-16)");
    }
    return TRAINRT_INVALID;
}

static trainrt_status refuse_here(const json_stream *stream, json_fault_kind kind, const char *cause,
                                  trainrt_error *error)
{
    json_fault fault = {kind, .place = stream->place, .first_line = stream->place.line, .cause = cause};
    return refuse(stream, fault, error);
}

/* ---- Bytes ---- */

static void start(json_stream *stream, const char *path, const json_rules *rules)
{
    *stream = (json_stream){path, .place = {1, 1}, .rules = rules ? *rules : (json_rules){0}};
}

trainrt_status json_stream_open(json_stream *stream, const char *path, const json_rules *rules,
                                trainrt_error *error)
{
    start(stream, path, rules);
    return text_reader_create(path, &stream->reader, error);
}

trainrt_status json_stream_open_over(json_stream *stream, byte_reader *read, void *source, const char *path,
                                     const json_rules *rules, trainrt_error *error)
{
    start(stream, path, rules);
    return text_reader_create_over(read, source, path, &stream->reader, error);
}

void json_stream_release(json_stream *stream)
{
    text_reader_destroy(stream->reader);
    memory_free(stream->text.items);
    memory_free(stream->strict_text.items);
    *stream = (json_stream){0};
}

static bool exceeds(int64_t count, int64_t limit)
{
    return limit > 0 && count > limit;
}

/* Afterwards nothing is ahead only at the end of the text. */
static trainrt_status look_ahead(json_stream *stream, trainrt_error *error)
{
    if (stream->ahead.bytes == 0) {
        TRY(text_reader_next(stream->reader, &stream->ahead, error));
    }
    return exceeds(stream->offset + stream->ahead.bytes, stream->rules.file_bytes)
               ? refuse_here(stream, JSON_FAULT_FILE_TOO_LONG, "", error)
               : TRAINRT_OK;
}

static void advance(json_stream *stream, int64_t bytes)
{
    json_place place = stream->place;
    for (const char *byte = stream->ahead.start; byte < stream->ahead.start + bytes; byte++) {
        place.line += *byte == '\n';
        place.column = *byte == '\n' ? 1 : place.column + !utf8_is_continuation(*byte);
    }
    stream->place = place;
    stream->offset += bytes;
    stream->ahead = span_from(stream->ahead, bytes);
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

trainrt_status json_stream_peek(json_stream *stream, int *next, trainrt_error *error)
{
    for (;;) {
        TRY(look_ahead(stream, error));
        text_span ahead = stream->ahead;
        if (ahead.bytes == 0 || !is_space(ahead.start[0])) {
            *next = ahead.bytes == 0 ? JSON_STREAM_END : (unsigned char)ahead.start[0];
            return *next == '\0' ? refuse_here(stream, JSON_FAULT_SYNTAX, ZERO_BYTE_CAUSE, error)
                                 : TRAINRT_OK;
        }
        int64_t spaces = 1;
        while (spaces < ahead.bytes && is_space(ahead.start[spaces])) {
            spaces++;
        }
        advance(stream, spaces);
    }
}

trainrt_status json_stream_peek_outer(json_stream *stream, int *next, trainrt_error *error)
{
    TRY(json_stream_peek(stream, next, error));
    while (*next == (unsigned char)UTF8_BYTE_ORDER_MARK[0]) {
        for (const char *byte = UTF8_BYTE_ORDER_MARK; *byte; byte++) {
            if (*next != (unsigned char)*byte) {
                return refuse_here(stream, JSON_FAULT_SYNTAX, "no value begins with this character", error);
            }
            advance(stream, 1);
            TRY(json_stream_peek(stream, next, error));
        }
    }
    return TRAINRT_OK;
}

/* ---- Values ---- */

/* How far the search for the end of a value has come. */
typedef struct {
    int64_t depth;
    int64_t commas;
    int64_t containers;
    int64_t token_bytes; /* of the string, number or word that is being passed */
    int64_t longest_token_bytes;
    bool is_in_string;
    bool is_escaped;
    bool may_have_python_numbers;
    bool has_ended;
} value_scan;

/* Returns whether the byte is part of the value. A string that runs into a new line ends the search, so that
 * the fault is reported on its own line. */
static bool scan_byte(value_scan *scan, char byte)
{
    if (scan->is_in_string) {
        scan->token_bytes++;
        scan->is_in_string = scan->is_escaped || byte != '"';
        scan->is_escaped = !scan->is_escaped && byte == '\\';
        scan->has_ended = byte == '\n' || byte == '\0' || (!scan->is_in_string && scan->depth == 0);
        return true;
    }
    bool opens = byte == '{' || byte == '[';
    bool closes = byte == '}' || byte == ']';
    bool separates = byte == ',' || is_space(byte);
    if (scan->depth == 0 && (closes || separates)) {
        scan->has_ended = true;
        return false;
    }
    scan->longest_token_bytes = size_max(scan->longest_token_bytes, scan->token_bytes);
    scan->token_bytes = opens || closes || separates || byte == ':' ? 0 : scan->token_bytes + 1;
    scan->may_have_python_numbers |= byte == 'N' || byte == 'I' || scan->token_bytes > JSON_SAFE_DIGITS;
    scan->is_in_string = byte == '"';
    scan->depth += opens - closes;
    scan->containers += opens;
    scan->commas += byte == ',';
    scan->has_ended = (closes && scan->depth == 0) || byte == '\0' || scan->depth > JSON_PARSER_MAX_DEPTH;
    return true;
}

static bool has_too_many_values(const json_stream *stream, const value_scan *scan)
{
    return exceeds(scan->commas + 1, stream->rules.inner_values) ||
           exceeds(scan->containers, stream->rules.inner_containers);
}

static bool is_past_limit(const json_stream *stream, const value_scan *scan)
{
    return exceeds(stream->text.count, stream->rules.value_bytes) || has_too_many_values(stream, scan);
}

/* Copies the next value to `text`, or its beginning if it goes past a limit. */
static trainrt_status take_text(json_stream *stream, value_scan *result, trainrt_error *error)
{
    value_scan scan = {0};
    stream->text.count = 0;
    while (!scan.has_ended && stream->ahead.bytes > 0 && !is_past_limit(stream, &scan)) {
        text_span ahead = stream->ahead;
        int64_t taken = 0;
        while (taken < ahead.bytes && !scan.has_ended && scan_byte(&scan, ahead.start[taken])) {
            taken++;
        }
        TRY(byte_list_append(&stream->text, span_between(ahead, 0, taken), error));
        advance(stream, taken);
        TRY(look_ahead(stream, error));
    }
    scan.longest_token_bytes = size_max(scan.longest_token_bytes, scan.token_bytes);
    *result = scan;
    return TRAINRT_OK;
}

static trainrt_status prepare_input(json_stream *stream, const value_scan *scan, json_parser_input *input,
                                    trainrt_error *error)
{
    *input = (json_parser_input){span_of_list(&stream->text), scan->longest_token_bytes,
                                 .is_cut_off = scan->depth > 0 || scan->is_in_string,
                                 .jansson_flags = stream->rules.jansson_flags};
    if (scan->may_have_python_numbers) {
        stream->strict_text.count = 0;
        TRY(json_replace_python_numbers(input->text, stream->rules.python_numbers, &stream->strict_text,
                                        error));
        input->text = span_of_list(&stream->strict_text);
        input->longest_token_bytes += REPLACED_NUMBER_GROWTH_BYTES;
    }
    return TRAINRT_OK;
}

static json_fault describe_syntax(const json_error_t *found, json_place first, text_span text)
{
    if (json_error_code(found) == json_error_stack_overflow) {
        return (json_fault){JSON_FAULT_TOO_DEEP, .place = first, .first_line = first.line};
    }
    json_place place = {first.line + found->line - 1,
                        found->column + (found->line > 1 ? 0 : first.column - 1)};
    bool is_at_zero = text.start[text.bytes - 1] == '\0' && found->position >= text.bytes - 1;
    return (json_fault){JSON_FAULT_SYNTAX, .place = place, .first_line = first.line,
                        .cause = is_at_zero ? ZERO_BYTE_CAUSE : found->text};
}

static trainrt_status parse_next(json_stream *stream, json_t **value, trainrt_error *error)
{
    json_place first = stream->place;
    value_scan scan;
    json_parser_input input;
    json_error_t found;
    TRY(take_text(stream, &scan, error));
    TRY(prepare_input(stream, &scan, &input, error));
    trainrt_status status = json_parser_run(input, value, &found);
    if (status == TRAINRT_OUT_OF_MEMORY) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    /* A missing bracket makes a value seem endless, so a fault of syntax before the limit comes first. */
    if (is_past_limit(stream, &scan) &&
        (status == TRAINRT_OK || found.position >= input.text.bytes - LONGEST_CHARACTER_BYTES)) {
        json_fault_kind kind =
            has_too_many_values(stream, &scan) ? JSON_FAULT_TOO_MANY_VALUES : JSON_FAULT_TOO_LONG;
        return refuse(stream, (json_fault){kind, .place = first, .first_line = first.line}, error);
    }
    /* Jansson takes a zero byte after a number or a word for the end of the text. */
    if (status == TRAINRT_OK && input.text.start[input.text.bytes - 1] == '\0') {
        return refuse_here(stream, JSON_FAULT_SYNTAX, ZERO_BYTE_CAUSE, error);
    }
    return status == TRAINRT_OK ? status : refuse(stream, describe_syntax(&found, first, input.text), error);
}

static trainrt_status drop_on_failure(trainrt_status status, json_t **value)
{
    if (status != TRAINRT_OK) {
        json_decref(*value);
        *value = NULL;
    }
    return status;
}

trainrt_status json_stream_value(json_stream *stream, json_t **value, trainrt_error *error)
{
    int next;
    *value = NULL;
    TRY(json_stream_peek(stream, &next, error));
    if (next == JSON_STREAM_END) {
        return refuse_here(stream, JSON_FAULT_SYNTAX, "it ends where a value belongs", error);
    }
    if (next == ',' || next == ']' || next == '}') {
        char cause[80] = "";
        text_append(cause, sizeof cause, "a value is missing before '%c'; is there a comma too many?", next);
        return refuse_here(stream, JSON_FAULT_PUNCTUATION, cause, error);
    }
    return drop_on_failure(parse_next(stream, value, error), value);
}

trainrt_status json_stream_end(json_stream *stream, trainrt_error *error)
{
    int next;
    TRY(json_stream_peek(stream, &next, error));
    return next == JSON_STREAM_END
               ? TRAINRT_OK
               : refuse_here(stream, stream->path ? JSON_FAULT_PUNCTUATION : JSON_FAULT_SYNTAX,
                             "something follows the end of the JSON", error);
}

static trainrt_status read_only_value(json_stream *stream, json_t **value, trainrt_error *error)
{
    TRY(json_stream_value(stream, value, error));
    return drop_on_failure(json_stream_end(stream, error), value);
}

trainrt_status json_read_file(const char *path, const json_rules *rules, json_t **value, trainrt_error *error)
{
    *value = NULL;
    json_stream stream;
    trainrt_status status = json_stream_open(&stream, path, rules, error);
    status = status == TRAINRT_OK ? read_only_value(&stream, value, error) : status;
    json_stream_release(&stream);
    return status;
}

static trainrt_status read_span(void *source, void *buffer, int64_t bytes, int64_t *read_bytes,
                                trainrt_error *error)
{
    (void)error;
    text_span *left = source;
    *read_bytes = size_min(bytes, left->bytes);
    memcpy(buffer, left->start, (size_t)*read_bytes);
    *left = span_from(*left, *read_bytes);
    return TRAINRT_OK;
}

trainrt_status json_read_text(text_span text, const char *name, const json_rules *rules, json_t **value,
                              trainrt_error *error)
{
    *value = NULL;
    json_stream stream;
    trainrt_status status = json_stream_open_over(&stream, read_span, &text, name, rules, error);
    status = status == TRAINRT_OK ? read_only_value(&stream, value, error) : status;
    json_stream_release(&stream);
    return status;
}

/* ---- Lists and objects ---- */

static trainrt_status expect(json_stream *stream, char wanted, trainrt_error *error)
{
    int next;
    TRY(json_stream_peek(stream, &next, error));
    if (next != wanted) {
        char cause[64] = "";
        text_append(cause, sizeof cause, "%s where the JSON needs '%c'",
                    next == JSON_STREAM_END ? "the file ends" : "something else stands", wanted);
        return refuse_here(stream, JSON_FAULT_PUNCTUATION, cause, error);
    }
    advance(stream, 1);
    return TRAINRT_OK;
}

static trainrt_status visit_member(json_stream *stream, json_visitor *visit, void *context,
                                   trainrt_error *error)
{
    json_t *key;
    TRY(json_stream_value(stream, &key, error));
    trainrt_status status = json_is_string(key)
                                ? expect(stream, ':', error)
                                : refuse_here(stream, JSON_FAULT_PUNCTUATION, "a key is not a string", error);
    if (status == TRAINRT_OK) {
        status = visit(stream, key, context, error);
    }
    json_decref(key);
    return status;
}

/* Takes the comma before a member, or the bracket after the last. */
static trainrt_status find_member(json_stream *stream, char closing, bool is_first, bool *is_found,
                                  trainrt_error *error)
{
    int next;
    TRY(json_stream_peek(stream, &next, error));
    *is_found = next != closing && next != JSON_STREAM_END;
    if (!*is_found) {
        return expect(stream, closing, error);
    }
    return is_first ? TRAINRT_OK : expect(stream, ',', error);
}

trainrt_status json_stream_visit(json_stream *stream, char opening, json_visitor *visit, void *context,
                                 trainrt_error *error)
{
    TRY(expect(stream, opening, error));
    for (bool is_first = true;; is_first = false) {
        bool is_found;
        TRY(find_member(stream, opening == '{' ? '}' : ']', is_first, &is_found, error));
        if (!is_found) {
            return TRAINRT_OK;
        }
        TRY(opening == '{' ? visit_member(stream, visit, context, error)
                           : visit(stream, NULL, context, error));
    }
}

typedef struct {
    const char *key;
    json_t **value;
} key_search;

static trainrt_status keep_if_sought(json_stream *stream, const json_t *key, void *context,
                                     trainrt_error *error)
{
    const key_search *search = context;
    TRY(json_stream_value(stream, search->value, error));
    if (!text_equal(json_string_value(key), search->key)) {
        json_decref(*search->value);
        *search->value = NULL;
    }
    return TRAINRT_OK;
}

trainrt_status json_stream_find(json_stream *stream, const char *key, json_t **value, trainrt_error *error)
{
    *value = NULL;
    TRY(expect(stream, '{', error));
    for (bool is_first = true, is_found = true; is_found && !*value; is_first = false) {
        TRY(find_member(stream, '}', is_first, &is_found, error));
        TRY(is_found ? visit_member(stream, keep_if_sought, &(key_search){key, value}, error) : TRAINRT_OK);
    }
    return TRAINRT_OK;
}
