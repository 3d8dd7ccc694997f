/* How a record declares the settings that callers give by name, and how they get into the op's struct. */
#ifndef OPS_GRAPH_SETTINGS_H
#define OPS_GRAPH_SETTINGS_H

#include <math.h>
#include <stdbool.h>

#include "base/error.h"

/* Two special defaults. A required setting must be given. An unset one is -1 unless it is given, for the op's
 * rules to take as absent or to derive from the others. */
#define SETTING_REQUIRED NAN
#define SETTING_UNSET (-1)

typedef struct {
    const char *name;
    size_t offset;
    bool is_whole; /* its field is an int64_t, and else a double */
    double fallback;
    double least; /* a value lies in [least, beyond) */
    double beyond;
    const char *range; /* the same in words */
} setting_def;

typedef struct {
    size_t bytes;             /* of the struct; 0 if the op has none */
    const setting_def *items; /* up to one without a name */
} settings_def;

/* SETTINGS_DEF(pool_settings, SETTING(pool_settings, stride, 1, WHOLE_BETWEEN(1, 1024)), ...). Fields of the
 * struct that are not listed begin as 0, for the op's own rules to fill in. */
/* clang-format off */
#define SETTINGS_DEF(type, ...) {sizeof(type), (const setting_def[]){__VA_ARGS__, {0}}}
#define SETTING(type, field, ...) SETTING_NAMED(#field, type, field, __VA_ARGS__)
#define SETTING_NAMED(name, type, field, fallback, ...) \
    {name, offsetof(type, field), FIELD_IS_WHOLE(((type *)0)->field), fallback, __VA_ARGS__}
#define FIELD_IS_WHOLE(field) _Generic((field), int64_t: true, double: false)
/* clang-format on */

/* Common ranges. A range is the three last fields of a setting_def, so any other can be written in place. */
#define WHOLE_FROM(least) least, 1e15, "a whole number from " #least
#define WHOLE_BETWEEN(least, most) least, (most) + 1, "a whole number from " #least " to " #most
#define ZERO_OR_ONE 0, 2, "0 or 1"
#define FROM_ZERO_BELOW_ONE 0, 1, "at least 0 and below 1"
#define ABOVE_ZERO 1e-30, 1e30, "above 0"
#define NOT_NEGATIVE 0, 1e38, "at least 0, and finite"
#define ANY_FINITE (-1e38), 1e38, "finite"

int32_t settings_count(const settings_def *def);
/* Checks that each of the given settings is one of the definition's. */
trainrt_status settings_check_names(const settings_def *def, const trainrt_setting *given, int32_t count,
                                    trainrt_error *error);
/* The last of the given settings that has this name, or NULL. */
const trainrt_setting *settings_find(const trainrt_setting *given, int32_t count, const char *name);
/* Fills a zeroed struct with the given settings and the defaults of the others, and checks their ranges. */
trainrt_status settings_read(const settings_def *def, const trainrt_setting *given, int32_t count,
                             void *settings, trainrt_error *error);

#endif
