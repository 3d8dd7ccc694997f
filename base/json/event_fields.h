/* The public fields of events and results, as JSON. The library's files and the command's --json share it. */
#ifndef BASE_JSON_EVENT_FIELDS_H
#define BASE_JSON_EVENT_FIELDS_H

#include "base/json/writer.h"
#include "trainrt_job.h"

/* The significant digits that give every double back exactly. */
#define JSON_EXACT_DIGITS 17

/* Writes the field's value under `key`, which is NULL in a list. A number gets so many significant digits. */
void json_write_field(json_writer *writer, const char *key, const trainrt_field *field, int digits);

#endif
