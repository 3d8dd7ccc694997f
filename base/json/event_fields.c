/* Writes each kind of field. */
#include "base/json/event_fields.h"

void json_write_field(json_writer *writer, const char *key, const trainrt_field *field, int digits)
{
    switch (field->kind) {
    case TRAINRT_FIELD_TEXT:
        json_write_string(writer, key, field->text);
        break;
    case TRAINRT_FIELD_INTEGER:
        json_write_integer(writer, key, field->integer);
        break;
    case TRAINRT_FIELD_NUMBER:
        json_write_rounded(writer, key, field->number, digits);
        break;
    case TRAINRT_FIELD_BOOLEAN:
        json_write_bool(writer, key, field->integer != 0);
        break;
    case TRAINRT_FIELD_INTEGERS:
        json_write_open(writer, key, '[');
        for (int64_t i = 0; i < field->integer_count; i++) {
            json_write_integer(writer, NULL, field->integers[i]);
        }
        json_write_close(writer, ']');
        break;
    }
}
