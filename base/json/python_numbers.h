/* Python's json module writes NaN, Infinity and integers of any length, and Jansson refuses all of these. */
#ifndef BASE_JSON_PYTHON_NUMBERS_H
#define BASE_JSON_PYTHON_NUMBERS_H

#include "base/span.h"

/* An integer of more digits may not fit 64 bits. */
#define JSON_SAFE_DIGITS 18
/* The one key of the object that stands for Infinity or NaN, as transformers 5 writes them. */
#define JSON_SPECIAL_FLOAT_KEY "__float__"

typedef enum {
    /* NaN, Infinity and integers beyond 64 bits become empty objects. So they may stand in fields that are
     * not read, and no reader takes one for a number. */
    JSON_NUMBERS_BLANKED,
    /* As above, but an integer beyond 64 bits is a fault of the text. */
    JSON_NUMBERS_BLANKED_FLOATS,
    /* For a file that is saved again. NaN becomes {"__float__": "NaN"}, Infinity likewise, and an integer of
     * more than JSON_SAFE_DIGITS becomes a real. */
    JSON_NUMBERS_KEPT,
} json_python_numbers;

/* Appends `text` to `strict` with those numbers replaced. A zero must follow the text. */
trainrt_status json_replace_python_numbers(text_span text, json_python_numbers treatment, byte_list *strict,
                                           trainrt_error *error);

#endif
