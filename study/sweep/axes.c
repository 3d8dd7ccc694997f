/* Turns "a,b,c", "4..128" and "10..90+20" into values. */
#include "study/sweep/axes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "job/files/files.h"

#define MOST_VALUES 1024
#define MOST_POINTS 100000
#define MOST_FAMILY_OPTIONS 6

/* The ranges are those of ParaDnn (Wang et al., 2019). */
static const struct {
    const char *name;
    varied_option options[MOST_FAMILY_OPTIONS];
} families[] = {
    {"fc", {{"--model", "mlp"}, {"--batch", "512"}, {"--set", "layers=4..128"}, {"--set", "width=32..8192"}}},
    {"cnn",
     {{"--model", "resnet18,resnet50"},
      {"--batch", "128"},
      {"--set", "blocks=1..8+1"},
      {"--set", "width=16..64+16"}}},
    {"rnn",
     {{"--model", "rnn,lstm,gru"},
      {"--batch", "128"},
      {"--set", "width=512"},
      {"--set", "vocab=1024"},
      {"--set", "layers=1..13+4"},
      {"--seq", "10..90+20"}}},
};

/* For a sweep that varies nothing. */
static const varied_option usual_options[] = {{"--policy", "auto,swap,recompute"},
                                              {"--budget", "100%,75%,50%,35%,25%"}};

static bool is_setting(const option_row *source)
{
    return text_equal(source->name, "--set");
}

static trainrt_status add_value(axis *self, const char *value, trainrt_error *error)
{
    if (self->count == MOST_VALUES) {
        return FAIL(error, TRAINRT_INVALID, "it has more than %d values", MOST_VALUES);
    }
    char *setting =
        is_setting(self->source) ? text_format("%s=%s", self->name, value) : text_duplicate(value);
    if (!setting || !RESERVE(self->settings, self->capacity, self->count + 1)) {
        memory_free(setting);
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < self->count; i++) {
        if (text_equal(self->settings[i], setting)) {
            memory_free(setting);
            return TRAINRT_OK;
        }
    }
    self->settings[self->count++] = setting;
    return TRAINRT_OK;
}

/* `first` is what stood before the dots, and `rest` what followed them. Both ends have the same unit, which
 * the step may repeat. */
static trainrt_status add_range(axis *self, const char *first, char *rest, trainrt_error *error)
{
    char *plus = strchr(rest, '+');
    if (plus) {
        *plus = '\0';
    }
    char *unit;
    char *last_unit;
    char *step_unit = NULL;
    double from = strtod(first, &unit);
    double to = strtod(rest, &last_unit);
    double step = plus ? strtod(plus + 1, &step_unit) : 0;
    bool has_one_unit =
        text_equal(unit, last_unit) && (!plus || !step_unit[0] || text_equal(unit, step_unit));
    if (unit == first || last_unit == rest || !has_one_unit || !(from <= to) || !isfinite(to) ||
        !(plus ? step > 0 : from > 0)) {
        return FAIL(error, TRAINRT_INVALID,
                    "a range rises in one unit: 4..128 and 1GiB..8GiB double, and 10..90+20 goes in steps");
    }
    const double rounding = 1 + 1e-9;
    for (int index = 0; index <= MOST_VALUES; index++) {
        double value = plus ? from + index * step : ldexp(from, index);
        if (value > to * rounding) {
            return TRAINRT_OK;
        }
        char text[128];
        snprintf(text, sizeof text, "%.12g%s", value, unit);
        TRY(add_value(self, text, error));
    }
    return FAIL(error, TRAINRT_INVALID, "it has more than %d values", MOST_VALUES);
}

static trainrt_status add_item(axis *self, char *item, trainrt_error *error)
{
    item += strspn(item, " ");
    if (text_equal(self->source->name, "--policy") && text_equal(item, "all")) {
        for (int32_t index = 0; trainrt_policy_name(index); index++) {
            TRY(add_value(self, trainrt_policy_name(index), error));
        }
        return TRAINRT_OK;
    }
    bool may_be_path = self->source->type == &text_type;
    char *dots = may_be_path ? NULL : strstr(item, "..");
    if (dots) {
        *dots = '\0';
        return add_range(self, item, dots + 2, error);
    }
    return item[0] ? add_value(self, item, error)
                   : FAIL(error, TRAINRT_INVALID, "its list has an empty item");
}

/* A path may hold commas. */
static trainrt_status add_list(axis *self, const char *list, trainrt_error *error)
{
    if (strchr(list, ',') && path_exists(list)) {
        return add_value(self, list, error);
    }
    char *copy = text_duplicate(list);
    trainrt_status status = copy ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
    for (char *rest = copy; rest && status == TRAINRT_OK;) {
        status = add_item(self, strsep(&rest, ","), error);
    }
    memory_free(copy);
    return status;
}

/* Each value is tried now, so that a slip is not found after an hour. */
static trainrt_status check_values(const axis *self, trainrt_error *error)
{
    for (int32_t i = 0; i < self->count; i++) {
        job_options trial = {0};
        TRY(options_parse(&trial, self->source, self->settings[i], error));
        if (trial.policy) {
            TRY(policy_set_type.parse(trial.policy, &trial.compared_policies, error));
        }
    }
    return TRAINRT_OK;
}

/* An option that is repeated adds to its axis. A default gives way to an axis of the same name. */
static trainrt_status add_option(grid *self, varied_option varied, bool is_default, trainrt_error *error)
{
    axis wanted = {.source = option_find(varied.name)};
    const char *list = varied.text;
    if (is_setting(wanted.source)) {
        size_t length = strcspn(list, "=");
        if (list[length] != '=' || length == 0) {
            return FAIL(error, TRAINRT_INVALID,
                        "--set: '%s' is not of the form KEY=VALUES, such as width=64,128", list);
        }
        snprintf(wanted.name, sizeof wanted.name, "%.*s", (int)length, list);
        list += length + 1;
    } else {
        snprintf(wanted.name, sizeof wanted.name, "%s", varied.name + strlen("--"));
        for (char *dash = wanted.name; (dash = strchr(dash, '-'));) {
            *dash = '_';
        }
    }
    axis *found = self->axes;
    while (found < self->axes + self->axis_count &&
           !(found->source == wanted.source && text_equal(found->name, wanted.name))) {
        found++;
    }
    if (found == self->axes + MOST_AXES) {
        return FAIL(error, TRAINRT_INVALID, "a sweep has at most %d flags and settings that may vary",
                    MOST_AXES);
    }
    if (found == self->axes + self->axis_count) {
        self->axes[self->axis_count++] = wanted;
    } else if (is_default) {
        return TRAINRT_OK;
    }
    trainrt_status status = add_list(found, list, error);
    status = status == TRAINRT_OK ? check_values(found, error) : status;
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s %s", varied.name, varied.text);
    }
    return status;
}

static trainrt_status add_family(grid *self, const char *name, trainrt_error *error)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (text_equal(name, families[i].name)) {
            for (int j = 0; j < MOST_FAMILY_OPTIONS && families[i].options[j].name; j++) {
                TRY(add_option(self, families[i].options[j], true, error));
            }
            return TRAINRT_OK;
        }
    }
    return FAIL(error, TRAINRT_INVALID, "--family: '%s' is not fc, cnn or rnn", name);
}

static trainrt_status count_points(grid *self, trainrt_error *error)
{
    self->point_count = 1;
    for (int32_t i = 0; i < self->axis_count; i++) {
        self->point_count *= self->axes[i].count;
        if (self->point_count > MOST_POINTS) {
            return FAIL(error, TRAINRT_INVALID, "the sweep has more than %d points", MOST_POINTS);
        }
    }
    return TRAINRT_OK;
}

trainrt_status grid_read(const job_options *options, grid *self, trainrt_error *error)
{
    for (int32_t i = 0; i < options->varied.count; i++) {
        TRY(add_option(self, options->varied.items[i], false, error));
    }
    if (options->family) {
        TRY(add_family(self, options->family, error));
    }
    TRY(count_points(self, error));
    for (size_t i = 0; self->point_count == 1 && !options->family && i < COUNT_OF(usual_options); i++) {
        TRY(add_option(self, usual_options[i], true, error));
    }
    return count_points(self, error);
}

void grid_release(grid *self)
{
    for (axis *each = self->axes; each < self->axes + self->axis_count; each++) {
        for (int32_t i = 0; i < each->count; i++) {
            memory_free(each->settings[i]);
        }
        memory_free((void *)each->settings);
    }
}

static const char *setting_at(const grid *self, int64_t point, int32_t axis_index)
{
    for (int32_t later = axis_index + 1; later < self->axis_count; later++) {
        point /= self->axes[later].count;
    }
    return self->axes[axis_index].settings[point % self->axes[axis_index].count];
}

const char *grid_value(const grid *self, int64_t point, int32_t axis_index)
{
    const axis *chosen = &self->axes[axis_index];
    return setting_at(self, point, axis_index) + (is_setting(chosen->source) ? strlen(chosen->name) + 1 : 0);
}

trainrt_status grid_apply(const grid *self, int64_t point, job_options *wanted, trainrt_error *error)
{
    for (int32_t i = 0; i < self->axis_count; i++) {
        TRY(options_parse(wanted, self->axes[i].source, setting_at(self, point, i), error));
    }
    return TRAINRT_OK;
}
