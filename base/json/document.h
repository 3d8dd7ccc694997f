/* What trace, plan and machine files share: one JSON object with a format and a version, whose lists are read
 * and written record by record. */
#ifndef BASE_JSON_DOCUMENT_H
#define BASE_JSON_DOCUMENT_H

#include "base/json/fields.h"
#include "base/json/writer.h"
#include "base/size.h"

#define JSON_DOCUMENT_BYTES (256 * MIB)
/* Of one record, and of all the fields that are not lists. */
#define JSON_DOCUMENT_RECORD_BYTES MIB
#define JSON_DOCUMENT_RECORDS (1 << 23)

typedef trainrt_status json_record_reader(const json_t *record, void *target, trainrt_error *error);

/* A list in a file that is being read. `read` gets each of its objects in turn. If it fails, the path and
 * "key[index]" are put before its message. */
typedef struct {
    const char *key;
    json_record_reader *read;
    void *target;
    json_field_need need;
    bool is_only_a_hint; /* it need not be a list, nor its records objects */
    /* The version of the format that brought it, if not 1. No version past the newest of these is read. */
    int32_t since_version;
} json_list_reader;

/* Reads the lists in the order in which the file has them, with only one record in memory at a time. Then
 * `read_head` gets the outer object, in which every list is empty. Messages name the file. */
trainrt_status json_document_load(const char *path, const char *format, const json_list_reader *lists,
                                  int32_t list_count, json_record_reader *read_head, void *target,
                                  trainrt_error *error);

/* A list in a file that is being written. `make` returns a new reference, or NULL if memory is short. */
typedef struct {
    const char *key;
    int32_t count;
    json_t *(*make)(const void *source, int32_t index);
} json_list_writer;

/* Writes the fields of `head`, whose reference it takes, and then the lists, a record to a line. Only one
 * record is in memory at a time. */
trainrt_status json_document_save(const char *path, json_t *head, const json_list_writer *lists,
                                  int32_t list_count, const void *source, trainrt_error *error);

#endif
