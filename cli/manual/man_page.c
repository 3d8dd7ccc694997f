/* trainrt(1), in the macros of man(7). */
#include <stdio.h>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/manual/manual.h"
#include "trainrt_study.h"

/* Characters that roff would interpret or typeset are escaped, so that what is read can be typed. */
static void print_escaped(const char *text)
{
    for (; *text != '\0'; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                             : *text == '`'  ? "\\(ga"
                                             : NULL;
        if (escape != NULL) {
            fputs(escape, stdout);
        } else {
            putchar(*text);
        }
    }
}

static void print_entry(const char *name, const char *value_name, const char *text)
{
    printf(".TP\n\\fB");
    print_escaped(name);
    printf("\\fR");
    if (value_name != NULL) {
        printf(" \\fI");
        print_escaped(value_name);
        printf("\\fR");
    }
    printf("\n\\&");
    print_escaped(text);
    printf("\n");
}

static void print_takers(const flag *taken)
{
    const char *separator = ".br\nCommands: ";
    const command *each;
    for (int32_t index = 0; (each = command_at(index)); index++) {
        if (flag_is_of(taken, each)) {
            printf("%s%s", separator, each->name);
            separator = ", ";
        }
    }
    printf("\n");
}

static void print_flags(void)
{
    printf(".SH OPTIONS\nDefaults are in parentheses.\n");
    const char *title = "";
    flag each;
    for (int32_t index = 0; flag_at(index, &each); index++) {
        if (!text_equal(each.section, title)) {
            title = each.section;
            printf(".SS %s\n", title);
        }
        print_entry(each.name, each.value_name, each.help);
        print_takers(&each);
    }
    printf(".SH MACHINES\nthis");
    for (int32_t index = 0; trainrt_machine_name(index); index++) {
        printf(", ");
        print_escaped(trainrt_machine_name(index));
    }
    printf("\n.SH POLICIES\n");
    for (int32_t index = 0; trainrt_policy_name(index); index++) {
        print_entry(trainrt_policy_name(index), NULL, trainrt_policy_summary(index));
    }
}

static void print_examples(void)
{
    printf(".SH EXAMPLES\n.nf\n");
    const command *each;
    for (int32_t index = 0; (each = command_at(index)); index++) {
        printf("trainrt %s ", each->name);
        print_escaped(each->example);
        printf("\n");
    }
    printf(".fi\n");
}

void print_man_page(void)
{
    printf(".TH TRAINRT 1 \"\" \"trainrt %s\" \"User Commands\"\n.nh\n.ad l\n", trainrt_version());
    printf(".SH NAME\ntrainrt \\- train neural networks within a hard memory budget\n"
           ".SH SYNOPSIS\n\\fBtrainrt\\fR \\fICOMMAND\\fR [\\fIFLAGS\\fR]\n.br\n"
           "\\fBtrainrt\\fR \\fB\\-\\-help\\fR | \\fB\\-\\-version\\fR\n"
           ".SH DESCRIPTION\n"
           "trainrt measures a training step, decides for every tensor whether to keep it, swap it out or\n"
           "compute it again, and then stays within the budget.\n"
           "The budget changes the time that a step takes, and never its result.\n"
           ".SH COMMANDS\n");
    const command *each;
    for (int32_t index = 0; (each = command_at(index)); index++) {
        print_entry(each->name, NULL, each->summary);
    }
    print_flags();
    printf(
        ".SH EXIT STATUS\n0 done, 2 bad usage or input, 3 does not fit, 130 interrupted, 1 anything else.\n");
    print_examples();
    printf(".SH SEE ALSO\nThe manual in \\fIshare/doc/trainrt/docs\\fR, and \\fItrainrt.h\\fR for the C "
           "library.\n");
}
