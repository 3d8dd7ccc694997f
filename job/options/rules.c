/* Matches a name and a text to the table of options, and checks the options against each other. */
#include "job/options/rules.h"

#include "base/text.h"
#include "base/words/suggest.h"
#include "data/dataset.h"

static trainrt_status fail_as_unknown(job_command command, const char *flag, trainrt_error *error)
{
    suggestion nearest = {.typed = flag};
    const option_row *row;
    for (int32_t index = 0; (row = option_at(index)); index++) {
        if (row->commands & COMMAND_BIT(command)) {
            suggestion_consider(&nearest, row->name);
        }
    }
    for (int32_t index = 0; (row = option_at(index)); index++) {
        if (row->synonyms && (row->commands & COMMAND_BIT(command))) {
            suggestion_consider_synonyms(&nearest, row->name, row->synonyms);
        }
    }
    char listing[64] = "";
    text_append(listing, sizeof listing, "trainrt %s --help", command_name(command));
    suggestion_explain(&nearest, "flag", listing, error);
    return TRAINRT_INVALID;
}

static trainrt_status fail_as_misplaced(job_command command, const option_row *row, trainrt_error *error)
{
    char takers[128] = "";
    for (job_command each = 0; each < COMMAND_COUNT; each++) {
        if (row->commands & COMMAND_BIT(each)) {
            text_append_item(takers, sizeof takers, command_name(each));
        }
    }
    return FAIL(error, TRAINRT_INVALID, "%s does not take %s, which is a flag of %s", command_name(command),
                row->name, takers);
}

/* The sweep expands the text into values, and parses each of those. */
static trainrt_status add_varied(job_options *options, const option_row *row, const char *text,
                                 trainrt_error *error)
{
    if (options->varied.count == LARGEST_REPEAT_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "a sweep takes at most %d flags", LARGEST_REPEAT_COUNT);
    }
    options->varied.items[options->varied.count++] = (varied_option){row->name, text};
    options_mark_set(options, row);
    return TRAINRT_OK;
}

trainrt_status options_set(job_options *options, job_command command, const char *name, const char *text,
                           trainrt_error *error)
{
    char flag[128] = "";
    text_append(flag, sizeof flag, "--%s", name);
    const option_row *row = option_find(flag);
    if (!row && name[0] == '-' && option_find(name)) {
        return FAIL(error, TRAINRT_INVALID, "name the option %s without its first two dashes", name);
    }
    if (!row) {
        return fail_as_unknown(command, name[0] == '-' ? name : flag, error);
    }
    if (!(row->commands & COMMAND_BIT(command))) {
        return fail_as_misplaced(command, row, error);
    }
    if (row->value_name && (!text || !text[0])) {
        return FAIL(error, TRAINRT_INVALID, "%s needs a value: %s %s", row->name, row->name, row->value_name);
    }
    if (command == COMMAND_SWEEP && (row->commands & VARIES)) {
        return add_varied(options, row, text, error);
    }
    trainrt_status status = options_parse(options, row, text, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", row->name);
    }
    return status;
}

bool options_have_real_data(const job_options *options)
{
    for (int32_t i = 0; i < options->data.count; i++) {
        if (!text_equal(options->data.items[i], DATASET_SYNTHETIC)) {
            return true;
        }
    }
    return false;
}

bool options_save_run(const job_options *options)
{
    return options->out_folder ? !text_equal(options->out_folder, OUT_NONE) : options_have_real_data(options);
}

static trainrt_status check_section(const job_options *options, const option_row *row, trainrt_error *error)
{
    const option_section *section = row->section;
    if (section->excluded_by && options_is_set(options, section->excluded_by)) {
        return FAIL(error, TRAINRT_INVALID, "%s has no meaning together with %s", row->name,
                    section->excluded_by);
    }
    if (section->needs && !options_is_set(options, section->needs)) {
        return FAIL(error, TRAINRT_INVALID, "%s has no meaning without %s", row->name, section->needs);
    }
    const option_row *out = option_find("--out");
    if (row != out && section == out->section && !options_save_run(options)) {
        return FAIL(error, TRAINRT_INVALID, "%s has no meaning %s", row->name,
                    options->out_folder
                        ? "with --out none, which saves nothing; a folder of that name is ./none"
                        : "without --out, since a run on synthetic data is saved only if asked");
    }
    return TRAINRT_OK;
}

trainrt_status options_check(const job_options *options, trainrt_error *error)
{
    const option_row *row;
    for (int32_t index = 0; (row = option_at(index)); index++) {
        TRY(options->is_set[index] ? check_section(options, row, error) : TRAINRT_OK);
    }
    if (options->steps && options->epochs) {
        return FAIL(error, TRAINRT_INVALID, "give either --steps or --epochs");
    }
    if (options->resumes && options->overwrites) {
        return FAIL(error, TRAINRT_INVALID, "give either --resume or --overwrite");
    }
    if (options->overwrites && !options->out_folder) {
        return FAIL(error, TRAINRT_INVALID,
                    "--overwrite has no meaning without --out, since the run then gets a new folder");
    }
    return TRAINRT_OK;
}
