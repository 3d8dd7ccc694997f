/* Describes the options and the program's own flags in one form, for parsing, help and the manual. */
#include "cli/flags/flags.h"

#include <string.h>

#include "base/text.h"

static const trainrt_option_report own_flags[] = {
    {.name = "json", .section = "Files and output", .help = "print JSON Lines on standard output"},
    {.name = "help", .section = "Files and output", .help = "print this text"},
};

bool flag_at(int32_t index, flag *found)
{
    trainrt_option_report option = {.size = sizeof option};
    int32_t own_index = index - trainrt_option_count();
    if (own_index >= 0 && (size_t)own_index < COUNT_OF(own_flags)) {
        option = own_flags[own_index];
    } else if (trainrt_option_at(index, &option, NULL) != TRAINRT_OK) {
        return false;
    }
    *found = (flag){.value_name = option.value_name,
                    .section = option.section,
                    .varies = option.varies != 0,
                    .is_own = own_index >= 0};
    text_append(found->name, sizeof found->name, "--%s", option.name);
    text_append(found->help, sizeof found->help, "%s", option.help);
    if (option.default_text) {
        text_append(found->help, sizeof found->help, " (%s)", option.default_text);
    }
    return true;
}

bool flag_find(const char *name, flag *found)
{
    for (int32_t index = 0; flag_at(index, found); index++) {
        if (text_equal(found->name, name)) {
            return true;
        }
    }
    return false;
}

bool flag_is_of(const flag *self, const command *taker)
{
    return self->is_own || trainrt_command_takes(taker->name, self->name + strlen("--"));
}
