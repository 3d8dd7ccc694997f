/* Makes help from the tables of commands, flags and policies. */
#include "cli/flags/help.h"

#include <stdio.h>

#include "base/size.h"
#include "base/text.h"
#include "cli/flags/flags.h"
#include "study/machines.h"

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

static void print_machines(void)
{
    printf("\nMachines:\n  %-*s this one, as `trainrt check` measured it\n", NAME_COLUMNS, THIS_MACHINE);
    for (int32_t index = 0; trainrt_machine_name(index); index++) {
        trainrt_machine *machine = NULL;
        trainrt_machine_report report = {.size = sizeof report};
        if (trainrt_machine_load(trainrt_machine_name(index), &machine, NULL) == TRAINRT_OK &&
            trainrt_machine_describe(machine, &report, NULL) == TRAINRT_OK) {
            printf("  %-*s %s, %s\n", NAME_COLUMNS, report.name, report.description,
                   size_format(report.memory_bytes).text);
        }
        trainrt_machine_destroy(machine);
    }
}

static bool takes(const command *chosen, const char *name)
{
    return flag_find(name)->commands & chosen->bit;
}

void help_print_command(const command *chosen)
{
    printf("trainrt %s: %s\n\nexample: trainrt %s %s\n", chosen->name, chosen->summary, chosen->name,
           chosen->example);
    bool is_sweep = chosen->bit == COMMAND_SWEEP;
    if (is_sweep) {
        printf("\nA flag with a * takes lists and ranges: 25%%,50%%  4..128 (doubling)  10..90+20  --policy "
               "all\n");
    }
    const char *title = "";
    const flag *each;
    for (int32_t index = 0; (each = flag_at(index)); index++) {
        if (!(each->commands & chosen->bit)) {
            continue;
        }
        if (!text_equal(each->section->title, title)) {
            title = each->section->title;
            printf("\n%s:\n", title);
        }
        char usage[64];
        snprintf(usage, sizeof usage, "%s %s", each->name, each->value_name ? each->value_name : "");
        printf("%c %-*s %s\n", is_sweep && (each->commands & VARIES) ? '*' : ' ', NAME_COLUMNS, usage,
               each->help);
    }
    if (takes(chosen, "--machine")) {
        print_machines();
    }
    if (takes(chosen, "--policy")) {
        print_policies();
    }
}
