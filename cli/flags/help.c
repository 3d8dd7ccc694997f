/* Makes help from the tables of commands, flags and policies. */
#include "cli/flags/help.h"

#include <stdio.h>

#include "base/size.h"
#include "base/text.h"
#include "cli/flags/flags.h"
#include "trainrt_study.h"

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
    printf("\nMachines:\n  %-*s this one, as `trainrt check` measured it\n", NAME_COLUMNS, "this");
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

void help_print_command(const command *chosen)
{
    printf("trainrt %s: %s\n\nexample: trainrt %s %s\n", chosen->name, chosen->summary, chosen->name,
           chosen->example);
    bool is_sweep = text_equal(chosen->name, "sweep");
    if (is_sweep) {
        printf("\nA flag with a * takes lists and ranges: 25%%,50%%  4..128 (doubling)  10..90+20  --policy "
               "all\n");
    }
    const char *title = "";
    flag each;
    for (int32_t index = 0; flag_at(index, &each); index++) {
        if (!flag_is_of(&each, chosen)) {
            continue;
        }
        if (!text_equal(each.section, title)) {
            title = each.section;
            printf("\n%s:\n", title);
        }
        char usage[128];
        snprintf(usage, sizeof usage, "%s %s", each.name, each.value_name ? each.value_name : "");
        printf("%c %-*s %s\n", is_sweep && each.varies ? '*' : ' ', NAME_COLUMNS, usage, each.help);
    }
    if (trainrt_command_takes(chosen->name, "machine")) {
        print_machines();
    }
    if (trainrt_command_takes(chosen->name, "policy")) {
        print_policies();
    }
}
