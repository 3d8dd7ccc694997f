/* Reads and writes JSON documents, on Jansson and the files of base/. */
#include "models/hub/document.h"

#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"

#define PIECE_BYTES (16 * KIB)
#define EARLY_BYTES MIB
/* A number of more digits may not fit 64 bits. */
#define SAFE_DIGITS 18

static bool starts_with(const char *text, int64_t bytes, const char *prefix)
{
    return (size_t)bytes >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

/* Marks within strings count too, which errs on the safe side. */
static trainrt_status check_counts(const char *path, const char *text, int64_t bytes, trainrt_error *error)
{
    int64_t commas = 0;
    int64_t containers = 0;
    for (int64_t i = 0; i < bytes; i++) {
        commas += text[i] == ',';
        containers += text[i] == '[' || text[i] == '{';
    }
    if (commas >= MOST_DOCUMENT_VALUES || containers > MOST_DOCUMENT_CONTAINERS) {
        return FAIL(
            error, TRAINRT_INVALID,
            "%s is too large: the limits for a model's JSON files are %d values and %d lists or objects",
            path, MOST_DOCUMENT_VALUES, MOST_DOCUMENT_CONTAINERS);
    }
    return TRAINRT_OK;
}

static trainrt_status parse(const char *path, const char *text, int64_t bytes, size_t jansson_flags,
                            json_t **value, trainrt_error *error)
{
    TRY(check_counts(path, text, bytes, error));
    json_error_t fault;
    *value = json_loadb(text, (size_t)bytes, jansson_flags, &fault);
    if (*value) {
        return TRAINRT_OK;
    }
    /* Jansson leaves no message when some of its allocations fail. */
    if (!fault.text[0] || json_error_code(&fault) == json_error_out_of_memory) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (json_error_code(&fault) == json_error_stack_overflow) {
        return FAIL(error, TRAINRT_INVALID, "%s is deeper than the limit of %d levels", path,
                    JSON_PARSER_MAX_DEPTH);
    }
    return FAIL(error, TRAINRT_INVALID, "%s is not valid JSON: line %d, column %d: %s", path, fault.line,
                fault.column, fault.text);
}

trainrt_status document_parse(const char *path, const char *text, int64_t bytes, size_t jansson_flags,
                              json_t **object, trainrt_error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    *object = NULL;
    if (starts_with(text, bytes, "\xff\xfe") || starts_with(text, bytes, "\xfe\xff") ||
        (bytes >= 2 && (text[0] == '\0') != (text[1] == '\0'))) {
        return FAIL(error, TRAINRT_INVALID, "%s is UTF-16 text; save it as UTF-8", path);
    }
    int64_t skipped = starts_with(text, bytes, byte_order_mark) ? (int64_t)strlen(byte_order_mark) : 0;
    json_t *document;
    TRY(parse(path, text + skipped, bytes - skipped, jansson_flags, &document, error));
    if (!json_is_object(document)) {
        json_decref(document);
        return FAIL(error, TRAINRT_INVALID, "%s holds a JSON array where an object belongs", path);
    }
    *object = document;
    return TRAINRT_OK;
}

/* Reads at most `most_bytes`, a multiple of a piece, into `*text`, which the caller frees. */
static trainrt_status read_start(const char *path, int64_t most_bytes, char **text, int64_t *bytes,
                                 trainrt_error *error)
{
    file_reader *reader;
    TRY(file_reader_create(path, &reader, error));
    trainrt_status status = TRAINRT_OK;
    int32_t capacity = 0;
    for (int64_t read_bytes = PIECE_BYTES;
         read_bytes == PIECE_BYTES && *bytes < most_bytes && status == TRAINRT_OK; *bytes += read_bytes) {
        status = RESERVE(*text, capacity, *bytes + PIECE_BYTES)
                     ? file_reader_read(reader, *text + *bytes, PIECE_BYTES, &read_bytes, error)
                     : FAIL_OUT_OF_MEMORY(error);
    }
    file_reader_destroy(reader);
    return status;
}

/* Counts the bytes that are put, and stores them if there is a `text`. */
typedef struct {
    char *text;
    int64_t bytes;
} text_output;

static void put(text_output *output, const char *text, size_t bytes)
{
    if (output->text) {
        memcpy(output->text + output->bytes, text, bytes);
    }
    output->bytes += (int64_t)bytes;
}

/* The bytes of the string, or of the number or word, that begins the text; else 1. */
static int64_t token_bytes(const char *text, int64_t bytes)
{
    int64_t end = 0;
    if (text[0] == '"') {
        for (end = 1; end < bytes && text[end] != '"'; end++) {
            end += text[end] == '\\';
        }
        return size_min(end + 1, bytes);
    }
    while (end < bytes && (isalnum((unsigned char)text[end]) || (text[end] && strchr("+-.", text[end])))) {
        end++;
    }
    return size_max(end, 1);
}

static bool is_word(const char *token, int64_t bytes, const char *word)
{
    return (size_t)bytes == strlen(word) && starts_with(token, bytes, word);
}

static bool is_long_integer(const char *token, int64_t bytes)
{
    int64_t digits = 0;
    for (int64_t i = token[0] == '-'; i < bytes && isdigit((unsigned char)token[i]); i++) {
        digits++;
    }
    return digits > SAFE_DIGITS && digits + (token[0] == '-') == bytes;
}

static void put_strict_json(text_output *output, const char *text, int64_t bytes)
{
    static const char opening[] = "{\"" SPECIAL_FLOAT_KEY "\":\"";
    for (int64_t at = 0, length; at < bytes; at += length) {
        const char *token = text + at;
        length = token_bytes(token, bytes - at);
        bool is_special = is_word(token, length, "Infinity") || is_word(token, length, "-Infinity") ||
                          is_word(token, length, "NaN");
        const char *closing = is_special ? "\"}" : is_long_integer(token, length) ? ".0" : "";
        put(output, opening, is_special ? strlen(opening) : 0);
        put(output, token, (size_t)length);
        put(output, closing, strlen(closing));
    }
}

/* Replaces `*text`, which is for memory_free, if Jansson would not take its numbers. */
static trainrt_status make_strict(char **text, int64_t *bytes, trainrt_error *error)
{
    text_output output = {0};
    put_strict_json(&output, *text, *bytes);
    if (output.bytes == *bytes) {
        return TRAINRT_OK;
    }
    output = (text_output){.text = NEW_ARRAY(char, output.bytes)};
    if (!output.text) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    put_strict_json(&output, *text, *bytes);
    memory_free(*text);
    *text = output.text;
    *bytes = output.bytes;
    return TRAINRT_OK;
}

trainrt_status document_load(const char *path, json_t **object, trainrt_error *error)
{
    *object = NULL;
    char *text = NULL;
    int64_t bytes = 0;
    trainrt_status status = read_start(path, LARGEST_DOCUMENT_BYTES, &text, &bytes, error);
    if (status == TRAINRT_OK && bytes == LARGEST_DOCUMENT_BYTES) {
        status = FAIL(error, TRAINRT_INVALID, "%s is too large: the limit for a model's JSON files is %s",
                      path, size_format(LARGEST_DOCUMENT_BYTES).text);
    }
    status = status == TRAINRT_OK ? make_strict(&text, &bytes, error) : status;
    status = status == TRAINRT_OK ? document_parse(path, text, bytes, 0, object, error) : status;
    memory_free(text);
    return status;
}

trainrt_status document_load_early_list(const char *path, const char *quoted_key, json_t **list,
                                        trainrt_error *error)
{
    *list = NULL;
    char *text = NULL;
    int64_t bytes = 0;
    trainrt_status status = read_start(path, EARLY_BYTES, &text, &bytes, error);
    const char *key =
        status == TRAINRT_OK ? memmem(text, (size_t)bytes, quoted_key, strlen(quoted_key)) : NULL;
    const char *start = key ? memchr(key, '[', (size_t)(text + bytes - key)) : NULL;
    *list = start ? json_loadb(start, (size_t)(text + bytes - start), JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    memory_free(text);
    return status;
}

trainrt_status document_save(const char *path, const json_t *object, trainrt_error *error)
{
    const size_t flags = JSON_INDENT(2) | JSON_REAL_PRECISION(15);
    size_t bytes = json_dumpb(object, NULL, 0, flags);
    char *text = bytes > 0 ? NEW_ARRAY(char, (int64_t)bytes + 1) : NULL;
    if (!text || json_dumpb(object, text, bytes, flags) != bytes) {
        memory_free(text);
        return FAIL_OUT_OF_MEMORY(error);
    }
    text[bytes] = '\n';
    trainrt_status status = file_replace(path, text, (int64_t)bytes + 1, error);
    memory_free(text);
    return status;
}
