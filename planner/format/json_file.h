/* What trace, plan and machine files share: JSON documents with a format and a version, whose lists are read
 * and written record by record. */
#ifndef PLANNER_FORMAT_JSON_FILE_H
#define PLANNER_FORMAT_JSON_FILE_H

#include <jansson.h>

#include "base/file.h"
#include "base/size.h"

#define LARGEST_JSON_BYTES (256 * MIB)
/* Of one record, and of all the fields that are not lists. */
#define LARGEST_JSON_RECORD_BYTES MIB
#define MOST_JSON_RECORDS (1 << 23)

/* An optional field that is absent or null leaves the result as it was. Messages name the field, and the
 * caller adds where its object is. */
typedef enum { FIELD_OPTIONAL, FIELD_REQUIRED } field_need;

trainrt_status field_whole(const json_t *object, const char *key, field_need need, int64_t *value,
                           trainrt_error *error);
trainrt_status field_index(const json_t *object, const char *key, int32_t *value, trainrt_error *error);
trainrt_status field_real(const json_t *object, const char *key, field_need need, double *value,
                          trainrt_error *error);
trainrt_status field_flag(const json_t *object, const char *key, bool *value, trainrt_error *error);
/* The text belongs to `object`. */
trainrt_status field_text(const json_t *object, const char *key, field_need need, const char **value,
                          trainrt_error *error);
trainrt_status field_list(const json_t *object, const char *key, field_need need, const json_t **value,
                          trainrt_error *error);
/* A required field that holds one of `names`. */
trainrt_status field_choice(const json_t *object, const char *key, const char *const *names,
                            int32_t name_count, int32_t *value, trainrt_error *error);

/* `what` names the value in messages. 1e6 and 1024.0 are whole numbers too. */
trainrt_status value_whole(const json_t *json, const char *what, int64_t *value, trainrt_error *error);
trainrt_status value_index(const json_t *json, const char *what, int32_t *value, trainrt_error *error);

typedef trainrt_status record_reader(const json_t *record, void *target, trainrt_error *error);

/* A list in a file that is being read. `read` gets each of its objects, and "key[index]" is put before its
 * message. */
typedef struct {
    const char *key;
    record_reader *read;
    void *target;
    field_need need;
    bool is_only_a_hint; /* it need not be a list, nor its records objects */
} list_reader;

/* Reads the lists in the order in which the file has them, with only one record in memory at a time. Then
 * `read_head` gets the outer object, in which every list is empty. Messages name the file. */
trainrt_status json_file_load(const char *path, const char *format, const list_reader *lists,
                              int32_t list_count, record_reader *read_head, void *target,
                              trainrt_error *error);

/* A list in a file that is being written. `make` returns a new reference, or NULL if it fails. */
typedef struct {
    const char *key;
    int32_t count;
    json_t *(*make)(const void *source, int32_t index);
} record_list;

/* Writes the fields of `head`, whose reference it takes, and then the lists, a record to a line. Only one
 * record is in memory at a time. */
trainrt_status json_file_save(const char *path, json_t *head, const record_list *lists, int32_t list_count,
                              const void *source, trainrt_error *error);

/* Both take the references that they are given, and give NULL if either is NULL or memory is short. So a
 * record is built without checks, and checked once. */
json_t *record_with(json_t *record, const char *key, json_t *value);
json_t *list_with(json_t *list, json_t *value);
/* Text that is not UTF-8 has its bytes above ASCII replaced by '?'. */
json_t *text_value(const char *text);

#endif
