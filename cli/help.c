/* Makes help from the tables of commands, flags and policies. */
#include "cli/help.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/flags.h"

#define NAME_COLUMNS 24

void help_print_overview(void)
{
    printf("trainrt trains neural networks within a hard memory budget.\n\n"
           "usage: trainrt COMMAND [FLAGS]\n\n");
    const command *each;
    for (int32_t index = 0; (each = command_at(index)); index++) {
        printf("  %-9s %s\n", each->name, each->summary);
    }
    printf("\n`trainrt COMMAND --help` lists a command's flags, and `trainrt --version` gives the version.\n"
           "Exit status: 0 done, 2 bad usage or input, 3 does not fit, 130 interrupted, 1 anything else.\n");
}

static void print_policies(void)
{
    printf("\nPolicies:\n");
    for (int32_t index = 0; trainrt_policy_name(index); index++) {
        printf("  %-*s %s\n", NAME_COLUMNS, trainrt_policy_name(index), trainrt_policy_summary(index));
    }
}

void help_print_command(const command *chosen)
{
    printf("trainrt %s: %s\n\nexample: trainrt %s %s\n", chosen->name, chosen->summary, chosen->name,
           chosen->example);
    const flag_section *section = NULL;
    bool takes_policy = false;
    const flag *each;
    for (int32_t index = 0; (each = flag_at(index)); index++) {
        if (!(each->commands & chosen->bit)) {
            continue;
        }
        if (each->section != section) {
            section = each->section;
            printf("\n%s:\n", section->title);
        }
        char usage[64];
        snprintf(usage, sizeof usage, "%s %s", each->name, each->value_name ? each->value_name : "");
        printf("  %-*s %s\n", NAME_COLUMNS, usage, each->help);
        takes_policy |= text_equal(each->name, "--policy");
    }
    if (takes_policy) {
        print_policies();
    }
}
