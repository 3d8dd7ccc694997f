/* Splits arguments into flags and values, as `--flag value` or `--flag=value`. The job judges them. */
#include "cli/flags/arguments.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "base/words/suggest.h"
#include "cli/flags/flags.h"

/* The argument's flag, without a value that follows '='. */
typedef struct {
    char text[128];
} flag_name;

static flag_name name_of(const char *argument)
{
    flag_name name = {"--help"};
    if (!text_equal(argument, "-h")) {
        snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(argument, "="), argument);
    }
    return name;
}

static bool is_cut_off_unit(const char *before, const char *argument)
{
    char joined[64];
    snprintf(joined, sizeof joined, "%s%s", before, argument);
    int64_t bytes;
    return isalpha((unsigned char)argument[0]) && size_parse(joined, &bytes, NULL) == TRAINRT_OK;
}

static trainrt_status fail_as_unknown(trainrt_job *job, const char *name, trainrt_error *error)
{
    suggestion nearest = {.typed = name};
    flag each;
    for (int32_t index = 0; flag_at(index, &each); index++) {
        if (each.is_own) {
            suggestion_consider(&nearest, each.name);
        }
        if (nearest.best) {
            suggestion_explain(&nearest, "flag", "trainrt --help", error);
            return TRAINRT_INVALID;
        }
    }
    /* The job refuses it, and guesses among its options. */
    bool has_two_dashes = strspn(name, "-") == 2;
    return trainrt_job_set(job, has_two_dashes ? name + 2 : name, NULL, error);
}

static trainrt_status set_own(const flag *found, const char *value, own_flags *own, trainrt_error *error)
{
    *(text_equal(found->name, "--json") ? &own->prints_json : &own->wants_help) = true;
    return value
               ? FAIL(error, TRAINRT_INVALID, "%s: it takes no value, but was given '%s'", found->name, value)
               : TRAINRT_OK;
}

trainrt_status arguments_parse(const command *chosen, char *const *arguments, trainrt_job *job,
                               own_flags *own, trainrt_error *error)
{
    for (char *const *place = arguments; *place; place++) {
        if (**place != '-' && place > arguments && is_cut_off_unit(place[-1], *place)) {
            return FAIL(error, TRAINRT_INVALID, "write a size without a space, as in %s%s", place[-1],
                        *place);
        }
        if (**place != '-') {
            return FAIL(error, TRAINRT_INVALID,
                        "'%s' belongs to no flag; a command looks like: trainrt %s %s", *place, chosen->name,
                        chosen->example);
        }
        flag_name name = name_of(*place);
        flag found;
        if (!flag_find(name.text, &found)) {
            return fail_as_unknown(job, name.text, error);
        }
        const char *equals = strchr(*place, '=');
        const char *value = equals ? equals + 1 : NULL;
        /* A value that stands alone never begins with two dashes. */
        if (found.value_name && !value && place[1] && strncmp(place[1], "--", 2) != 0) {
            value = *++place;
        }
        TRY(found.is_own ? set_own(&found, value, own, error)
                         : trainrt_job_set(job, name.text + 2, value, error));
    }
    return TRAINRT_OK;
}
