/* Looks up the keys of a record. */
#include "data/records/keys.h"

#include <fnmatch.h>
#include <strings.h>

#include "base/text.h"
#include "base/unicode.h"

bool key_is_same(text_span name, text_span other)
{
    return name.bytes == other.bytes && strncasecmp(name.start, other.start, (size_t)name.bytes) == 0;
}

/* Takes the first name off a list. */
static text_span take_name(const char **names)
{
    text_span name = {*names, (int64_t)strcspn(*names, " ")};
    *names += name.bytes + ((*names)[name.bytes] == ' ');
    return name;
}

bool key_is_among(text_span name, const char *names)
{
    while (*names) {
        if (key_is_same(name, take_name(&names))) {
            return true;
        }
    }
    return false;
}

bool value_is_filled(const json_t *value)
{
    if (json_is_string(value)) {
        text_span text = span_trim_start(span_of_json(value), unicode_is_space);
        return text.bytes > 0 && !text_equal(text.start, "[]");
    }
    if (json_is_array(value) || json_is_object(value)) {
        return json_array_size(value) + json_object_size(value) > 0;
    }
    return value && !json_is_null(value);
}

const char *record_key_named(const data_record *record, text_span name)
{
    const char *found = NULL;
    const char *key;
    const json_t *value;
    json_object_foreach(record->fields, key, value)
    {
        if (key_is_same(span_of_text(key), name) && (!found || span_begins_with(span_of_text(key), name))) {
            found = key;
        }
    }
    return found;
}

const json_t *record_value_at(const data_record *record, const char *key)
{
    return key ? json_object_get(record->fields, key) : NULL;
}

const char *record_find_key(const data_record *record, const char *names, bool must_be_filled,
                            const char *other_than)
{
    while (*names) {
        const char *key = record_key_named(record, take_name(&names));
        if (key && key != other_than && (!must_be_filled || value_is_filled(record_value_at(record, key)))) {
            return key;
        }
    }
    return NULL;
}

const char *record_key(const data_record *record, const char *names)
{
    return record_find_key(record, names, false, NULL);
}

const char *record_filled_key(const data_record *record, const char *names)
{
    return record_find_key(record, names, true, NULL);
}

const json_t *record_value(const data_record *record, const char *names)
{
    return record_value_at(record, record_filled_key(record, names));
}

bool record_has_messages_at(const data_record *record, const char *key)
{
    const json_t *value = record_value_at(record, key);
    const char *pattern =
        "*([[:space:]])[[]*([[:space:]]){*([[:space:]])[\"']@(role|content|from|value)[\"']*";
    char head[64] = "";
    text_append(head, sizeof head, "%.60s", span_of_json(value).start);
    return json_is_array(value) || (record->has_only_text && fnmatch(pattern, head, FNM_EXTMATCH) == 0);
}

key_list record_list_keys(const data_record *record)
{
    key_list keys = {""};
    const char *key;
    const json_t *value;
    json_object_foreach(record->fields, key, value)
    {
        text_append_item(keys.text, sizeof keys.text, key);
    }
    return keys.text[0] ? keys : (key_list){"no keys"};
}
