/* The element types of safetensors, and their conversion to and from f32. Files are little-endian, as are all
 * machines that trainrt runs on. */
#ifndef MODELS_HUB_NUMBERS_H
#define MODELS_HUB_NUMBERS_H

#include <stdint.h>

typedef struct {
    const char *name;
    int64_t bytes;
    float (*widen)(const void *element); /* NULL for a type that weights cannot have */
} stored_type;

/* NULL if there is none of that name. */
const stored_type *stored_type_find(const char *name);

/* In place: `values` begins with `count` packed elements, and has room for as many floats. */
void numbers_widen(const stored_type *type, float *values, int64_t count);
/* In place, to the nearest even. */
void numbers_narrow_to_bf16(float *values, int64_t count);

#endif
