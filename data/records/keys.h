/* Finds a record's keys by their names. Letter case does not count, and `names` are separated by spaces. */
#ifndef DATA_RECORDS_KEYS_H
#define DATA_RECORDS_KEYS_H

#include "base/json/fields.h"
#include "data/records/record.h"

bool key_is_same(text_span name, text_span other);
bool key_is_among(text_span name, const char *names);
/* Whether it is neither null, nor blank, nor an empty list or object. The reader makes NaN the last. */
bool value_is_filled(const json_t *value);

/* Each gives the key as the record spells it, or NULL. The first prefers a key of the same letter case. */
const char *record_key_named(const data_record *record, text_span name);
/* For the first of the names that the record has. */
const char *record_key(const data_record *record, const char *names);
/* For the first whose value is filled. */
const char *record_filled_key(const data_record *record, const char *names);
/* Either of those two, passing over the record's key `other_than`. */
const char *record_find_key(const data_record *record, const char *names, bool must_be_filled,
                            const char *other_than);

/* NULL for a key that is NULL. */
const json_t *record_value_at(const data_record *record, const char *key);
/* The value at record_filled_key, or NULL. */
const json_t *record_value(const data_record *record, const char *names);
/* Whether it is a list, or in a table the text of a list of messages. */
bool record_has_messages_at(const data_record *record, const char *key);

typedef struct {
    char text[200];
} key_list;

/* For messages. */
key_list record_list_keys(const data_record *record);

#endif
