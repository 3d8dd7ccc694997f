/* Builds lists of fields, writes them as JSON, and lets a program read them. */
#include "job/events/fields.h"

#include <assert.h>
#include <math.h>

#include "base/growable.h"
#include "base/text.h"

static void add(trainrt_fields *self, trainrt_field field)
{
    assert(self->count < MOST_FIELDS);
    field.size = sizeof field;
    self->items[self->count++] = field;
}

void fields_add_text(trainrt_fields *self, const char *name, const char *text)
{
    add(self, (trainrt_field){.name = name, .kind = TRAINRT_FIELD_TEXT, .text = text ? text : ""});
}

void fields_add_integer(trainrt_fields *self, const char *name, int64_t integer)
{
    add(self, (trainrt_field){.name = name, .kind = TRAINRT_FIELD_INTEGER, .integer = integer});
}

void fields_add_number(trainrt_fields *self, const char *name, double number)
{
    add(self, (trainrt_field){.name = name, .kind = TRAINRT_FIELD_NUMBER, .number = number});
}

void fields_add_boolean(trainrt_fields *self, const char *name, bool truth)
{
    add(self, (trainrt_field){.name = name, .kind = TRAINRT_FIELD_BOOLEAN, .integer = truth});
}

void fields_add_integers(trainrt_fields *self, const char *name, const int32_t *integers, int64_t count)
{
    add(self,
        (trainrt_field){
            .name = name, .kind = TRAINRT_FIELD_INTEGERS, .integers = integers, .integer_count = count});
}

void fields_add_known(trainrt_fields *self, const trainrt_fields *others)
{
    for (const trainrt_field *field = others->items; field < others->items + others->count; field++) {
        if (isfinite(field->number) && (field->kind != TRAINRT_FIELD_TEXT || field->text[0])) {
            add(self, *field);
        }
    }
}

void fields_write_json(json_writer *writer, const trainrt_fields *self, int digits)
{
    for (const trainrt_field *field = self->items; field < self->items + self->count; field++) {
        json_write_field(writer, field->name, field, digits);
    }
}

int32_t trainrt_fields_count(const trainrt_fields *fields)
{
    return fields ? fields->count : 0;
}

trainrt_status trainrt_fields_at(const trainrt_fields *fields, int32_t index, trainrt_field *field,
                                 trainrt_error *error)
{
    REQUIRE_ARGUMENT(field, error);
    if (index < 0 || index >= trainrt_fields_count(fields)) {
        return FAIL(error, TRAINRT_INVALID, "there is no field %d, but only %d fields", index,
                    trainrt_fields_count(fields));
    }
    return growable_write(field, &fields->items[index], sizeof *field, "trainrt_field", error);
}

static const trainrt_field *find(const trainrt_fields *fields, const char *name)
{
    for (int32_t index = 0; name && index < trainrt_fields_count(fields); index++) {
        if (text_equal(fields->items[index].name, name)) {
            return &fields->items[index];
        }
    }
    return NULL;
}

double trainrt_fields_number(const trainrt_fields *fields, const char *name)
{
    const trainrt_field *field = find(fields, name);
    if (!field || field->kind == TRAINRT_FIELD_TEXT || field->kind == TRAINRT_FIELD_INTEGERS) {
        return NAN;
    }
    return field->kind == TRAINRT_FIELD_NUMBER ? field->number : (double)field->integer;
}

const char *trainrt_fields_text(const trainrt_fields *fields, const char *name)
{
    const trainrt_field *field = find(fields, name);
    return field ? field->text : NULL;
}
