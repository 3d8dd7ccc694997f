/* Matches arguments to the table of flags, as `--flag value` or `--flag=value`. */
#include "cli/flags/arguments.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "cli/flags/flags.h"
#include "cli/flags/suggest.h"
#include "job/defaults.h"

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

static const flag *lookup(const char *argument)
{
    return flag_find(name_of(argument).text);
}

/* What transformers' Trainer and other trainers call our flags. */
static const char *const synonyms[][2] = {
    {"--accumulate", "gradient-accumulation-steps grad-accum"},
    {"--batch", "per-device-train-batch-size micro-batch-size bs"},
    {"--budget", "memory max-memory memory-limit"},
    {"--clip", "max-grad-norm grad-clip"},
    {"--data", "train-file input"},
    {"--dtype", "bf16 fp16 precision mixed-precision"},
    {"--epochs", "num-train-epochs num-epochs"},
    {"--eval-every", "eval-steps eval-interval"},
    {"--lr", "learning-rate"},
    {"--save-every", "save-steps save-interval"},
    {"--schedule", "lr-scheduler-type lr-scheduler"},
    {"--seq", "max-length max-seq-length block-size context"},
    {"--steps", "max-steps max-iters iterations"},
};

static trainrt_status fail_as_unknown(const command *chosen, const char *argument, trainrt_error *error)
{
    if (argument[0] != '-') {
        return FAIL(error, TRAINRT_INVALID, "'%s' belongs to no flag; a command looks like: trainrt %s %s",
                    argument, chosen->name, chosen->example);
    }
    flag_name name = name_of(argument);
    suggestion nearest = {.typed = name.text};
    const flag *each;
    for (int32_t index = 0; (each = flag_at(index)); index++) {
        if (each->commands & chosen->bit) {
            suggestion_consider(&nearest, each->name);
        }
    }
    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        if (flag_find(synonyms[i][0])->commands & chosen->bit) {
            suggestion_consider_synonyms(&nearest, synonyms[i][0], synonyms[i][1]);
        }
    }
    char listing[64];
    snprintf(listing, sizeof listing, "trainrt %s --help", chosen->name);
    suggestion_explain(&nearest, "flag", listing, error);
    return TRAINRT_INVALID;
}

static bool is_cut_off_unit(const char *before, const char *argument)
{
    char joined[64];
    snprintf(joined, sizeof joined, "%s%s", before, argument);
    int64_t bytes;
    return isalpha((unsigned char)argument[0]) && size_parse(joined, &bytes, NULL) == TRAINRT_OK;
}

static trainrt_status fail_as_misplaced(const command *chosen, const flag *found, trainrt_error *error)
{
    char takers[128] = "";
    const command *each;
    for (int32_t index = 0; (each = command_at(index)); index++) {
        if (found->commands & each->bit) {
            text_append_item(takers, sizeof takers, each->name);
        }
    }
    return FAIL(error, TRAINRT_INVALID, "%s does not take %s, which is a flag of %s", chosen->name,
                found->name, takers);
}

/* Takes the flag's value from the argument at `*place`, or from the next one, and then moves on to that. */
static trainrt_status read_value(const command *chosen, const flag *found, char *const **place,
                                 options *given, trainrt_error *error)
{
    const char *equals = strchr(**place, '=');
    const char *next = (*place)[1];
    const char *text = equals ? equals + 1 : NULL;
    if (found->value_name && !text && next && strncmp(next, "--", 2) != 0) {
        text = next;
        ++*place;
    }
    if (found->value_name && (!text || !text[0])) {
        return FAIL(error, TRAINRT_INVALID, "%s needs a value: %s %s", found->name, found->name,
                    found->value_name);
    }
    if (chosen->bit == COMMAND_SWEEP && (found->commands & VARIES)) {
        if (given->varied.count == LARGEST_REPEAT_COUNT) {
            return FAIL(error, TRAINRT_INVALID, "a sweep takes at most %d flags", LARGEST_REPEAT_COUNT);
        }
        given->varied.items[given->varied.count++] = (varied_flag){found->name, text};
        return TRAINRT_OK;
    }
    trainrt_status status = found->parse(text, (char *)given + found->offset, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", found->name);
    }
    return status;
}

/* A value that stands alone never begins with two dashes, so every argument that names a flag is one. */
static bool is_given(char *const *arguments, const char *name)
{
    for (; *arguments; arguments++) {
        if (text_equal(name_of(*arguments).text, name)) {
            return true;
        }
    }
    return false;
}

static trainrt_status check_saving_flags(char *const *arguments, const options *given, trainrt_error *error)
{
    const flag *out = flag_find("--out");
    const flag *each;
    for (int32_t index = 0; (each = flag_at(index)) && !defaults_saves_run(given); index++) {
        if (each != out && each->section == out->section && is_given(arguments, each->name)) {
            return FAIL(error, TRAINRT_INVALID, "%s has no meaning %s", each->name,
                        given->out_folder
                            ? "with --out none, which saves nothing; a folder of that name is ./none"
                            : "without --out, since a run on synthetic data is saved only if asked");
        }
    }
    if (given->overwrites && !given->out_folder) {
        return FAIL(error, TRAINRT_INVALID,
                    "--overwrite has no meaning without --out, since the run then gets a new folder");
    }
    return TRAINRT_OK;
}

trainrt_status arguments_parse(const command *chosen, char *const *arguments, options *given,
                               trainrt_error *error)
{
    for (char *const *place = arguments; *place; place++) {
        const flag *found = lookup(*place);
        if (!found && place > arguments && is_cut_off_unit(place[-1], *place)) {
            return FAIL(error, TRAINRT_INVALID, "write a size without a space, as in %s%s", place[-1],
                        *place);
        }
        if (!found) {
            return fail_as_unknown(chosen, *place, error);
        }
        if (!(found->commands & chosen->bit)) {
            return fail_as_misplaced(chosen, found, error);
        }
        const char *rival = found->section->excluded_by;
        if (rival && (lookup(rival)->commands & chosen->bit) && is_given(arguments, rival)) {
            return FAIL(error, TRAINRT_INVALID, "%s has no meaning together with %s", found->name, rival);
        }
        const char *needed = found->section->needs;
        if (needed && !is_given(arguments, needed)) {
            return FAIL(error, TRAINRT_INVALID, "%s has no meaning without %s", found->name, needed);
        }
        TRY(read_value(chosen, found, &place, given, error));
    }
    if (given->steps && given->epochs) {
        return FAIL(error, TRAINRT_INVALID, "give either --steps or --epochs");
    }
    if (given->resumes && given->overwrites) {
        return FAIL(error, TRAINRT_INVALID, "give either --resume or --overwrite");
    }
    given->arguments = arguments;
    return check_saving_flags(arguments, given, error);
}
