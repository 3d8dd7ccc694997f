/* Reads settings that are given by name into an op's struct. */
#include "ops/graph/settings.h"

#include <string.h>

#include "base/text.h"

int32_t settings_count(const settings_def *def)
{
    int32_t count = 0;
    while (def->items != NULL && def->items[count].name != NULL) {
        count++;
    }
    return count;
}

static trainrt_status check_name(const settings_def *def, const char *name, trainrt_error *error)
{
    char names[256] = "";
    for (int32_t i = 0, count = settings_count(def); i < count; i++) {
        if (name != NULL && text_equal(name, def->items[i].name)) {
            return TRAINRT_OK;
        }
        text_append_item(names, sizeof names, def->items[i].name);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no setting \"%s\"; it takes %s", name != NULL ? name : "",
                names[0] != '\0' ? names : "none");
}

trainrt_status settings_check_names(const settings_def *def, const trainrt_setting *given, int32_t count,
                                    trainrt_error *error)
{
    if (count < 0 || (count > 0 && given == NULL)) {
        return FAIL(error, TRAINRT_INVALID, "the settings are NULL or their count is negative");
    }
    for (int32_t i = 0; i < count; i++) {
        TRY(check_name(def, given[i].name, error));
    }
    return TRAINRT_OK;
}

const trainrt_setting *settings_find(const trainrt_setting *given, int32_t count, const char *name)
{
    for (int32_t i = count - 1; i >= 0; i--) {
        if (text_equal(given[i].name, name)) {
            return &given[i];
        }
    }
    return NULL;
}

/* `given` is NULL for the default. */
static trainrt_status store(const setting_def *def, const trainrt_setting *given, void *settings,
                            trainrt_error *error)
{
    double value = given != NULL ? given->value : def->fallback;
    bool in_range = value >= def->least && value < def->beyond && (!def->is_whole || value == floor(value));
    if (!in_range && !(given == NULL && value == SETTING_UNSET)) {
        return isnan(value)
                   ? FAIL(error, TRAINRT_INVALID, "%s must be given, as %s", def->name, def->range)
                   : FAIL(error, TRAINRT_INVALID, "%s must be %s, not %g", def->name, def->range, value);
    }
    int64_t whole = def->is_whole ? (int64_t)value : 0;
    memcpy((char *)settings + def->offset, def->is_whole ? (void *)&whole : (void *)&value, sizeof value);
    return TRAINRT_OK;
}

trainrt_status settings_read(const settings_def *def, const trainrt_setting *given, int32_t count,
                             void *settings, trainrt_error *error)
{
    TRY(settings_check_names(def, given, count, error));
    for (int32_t i = 0, known = settings_count(def); i < known; i++) {
        TRY(store(&def->items[i], settings_find(given, count, def->items[i].name), settings, error));
    }
    return TRAINRT_OK;
}
