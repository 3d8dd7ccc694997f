/* Named values: the contents of an event, of a result, or of a row of a table. */
#ifndef JOB_EVENTS_FIELDS_H
#define JOB_EVENTS_FIELDS_H

#include <stdbool.h>

#include "base/json/event_fields.h"
#include "trainrt_job.h"

#define MOST_FIELDS 80

/* It borrows its strings and arrays. With a count of zero it is empty. */
struct trainrt_fields {
    trainrt_field items[MOST_FIELDS];
    int32_t count;
};

/* NULL counts as "". */
void fields_add_text(trainrt_fields *self, const char *name, const char *text);
void fields_add_integer(trainrt_fields *self, const char *name, int64_t integer);
void fields_add_number(trainrt_fields *self, const char *name, double number);
void fields_add_boolean(trainrt_fields *self, const char *name, bool truth);
void fields_add_integers(trainrt_fields *self, const char *name, const int32_t *integers, int64_t count);
/* Adds those of `others` that have a value: no empty text, and no number that is not finite. */
void fields_add_known(trainrt_fields *self, const trainrt_fields *others);

/* Writes all as members of an object that is open. Numbers get so many significant digits. */
void fields_write_json(json_writer *writer, const trainrt_fields *self, int digits);

#endif
