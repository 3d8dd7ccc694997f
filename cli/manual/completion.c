/* Completion for bash, zsh and fish: the commands, the flags that each takes, and their values. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/manual/manual.h"
#include "models/models.h"

/* What may follow a flag. */
typedef struct {
    char words[2048]; /* each after a space */
    bool paths;
} choices;

static const char *model_name_at(int32_t index)
{
    return model_at(index) != NULL ? model_at(index)->name : NULL;
}

static choices choices_of(const flag *chosen)
{
    static const struct {
        const char *flag_name;
        const char *words;
    } FIXED[] = {{"--data", "synthetic"},
                 {"--device", "auto cuda cpu ref"},
                 {"--effort", "normal high"},
                 {"--optimizer", "adamw sgd"},
                 {"--schedule", "constant cosine"}};
    const char *value = chosen->value_name;
    choices found = {.paths = strstr(value, "FILE") || strstr(value, "PATH") || strstr(value, "FOLDER")};
    for (size_t i = 0; i < COUNT_OF(FIXED); i++) {
        if (text_equal(chosen->name, FIXED[i].flag_name)) {
            text_append(found.words, sizeof found.words, " %s", FIXED[i].words);
        }
    }
    text_append(found.words, sizeof found.words, "%s%s", chosen->parse == parse_dtype ? " f32 bf16" : "",
                text_ends_with(value, "|none") ? " none" : "");
    const char *(*name_at)(int32_t) = text_equal(chosen->name, "--policy")  ? trainrt_policy_name
                                      : text_equal(chosen->name, "--model") ? model_name_at
                                                                            : NULL;
    for (int32_t index = 0; name_at != NULL && name_at(index) != NULL; index++) {
        text_append(found.words, sizeof found.words, " %s", name_at(index));
    }
    return found;
}

/* For the inside of single quotes. The characters of `special` get a backslash. */
static void print_quoted(const char *text, const char *special)
{
    for (; *text != '\0'; text++) {
        if (*text == '\'') {
            printf("'\\''");
        } else {
            printf("%s%c", strchr(special, *text) != NULL ? "\\" : "", *text);
        }
    }
}

static void print_command_names(uint32_t bits)
{
    const command *each;
    for (int32_t index = 0; (each = command_at(index)); index++) {
        if (each->bit & bits) {
            printf(" %s", each->name);
        }
    }
}

void print_bash_completion(void)
{
    printf("_trainrt() {\n"
           "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words='' "
           "paths=''\n"
           "    # bash splits --flag=value into three words.\n"
           "    [[ $current == = ]] && current=''\n"
           "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
           "    case $COMP_CWORD,${COMP_WORDS[1]},$previous in\n"
           "    1,*) words='--help --version");
    print_command_names(UINT32_MAX);
    printf("' ;;\n");
    const flag *each;
    for (int32_t index = 0; (each = flag_at(index)); index++) {
        if (each->value_name != NULL) {
            choices found = choices_of(each);
            printf("    *,%s) words='%s'%s ;;\n", each->name, found.words, found.paths ? " paths=1" : "");
        }
    }
    const command *taker;
    for (int32_t i = 0; (taker = command_at(i)); i++) {
        printf("    *,%s,*) words='", taker->name);
        for (int32_t index = 0; (each = flag_at(index)); index++) {
            if (each->commands & taker->bit) {
                printf(" %s", each->name);
            }
        }
        printf("' ;;\n");
    }
    printf("    esac\n"
           "    mapfile -t COMPREPLY < <(compgen -W \"$words\" ${paths:+-f} -- \"$current\")\n"
           "}\n"
           "complete -o filenames -F _trainrt trainrt\n");
}

/* Any flag may be given again, which the star says. */
static void print_zsh_flag(const flag *chosen)
{
    printf(" \\\n        '*%s%s[", chosen->name, chosen->value_name != NULL ? "=" : "");
    print_quoted(chosen->help, "[]");
    printf("]");
    if (chosen->value_name != NULL) {
        choices found = choices_of(chosen);
        printf(":");
        print_quoted(chosen->value_name, ":");
        printf(":{compadd --%s%s}", found.words, found.paths ? "; _files" : "");
    }
    printf("'");
}

void print_zsh_completion(void)
{
    printf("#compdef trainrt\n\nif ((CURRENT == 2)); then\n    local -a choices=(\n");
    const command *taker;
    for (int32_t i = 0; (taker = command_at(i)); i++) {
        printf("        '%s:", taker->name);
        print_quoted(taker->summary, "");
        printf("'\n");
    }
    printf("    )\n    _describe command choices\n    return\nfi\n\nshift words\n((CURRENT--))\ncase "
           "$words[1] in\n");
    for (int32_t i = 0; (taker = command_at(i)); i++) {
        printf("%s)\n    _arguments", taker->name);
        const flag *each;
        for (int32_t index = 0; (each = flag_at(index)); index++) {
            if (each->commands & taker->bit) {
                print_zsh_flag(each);
            }
        }
        printf(" ;;\n");
    }
    printf("esac\n");
}

void print_fish_completion(void)
{
    printf("complete -c trainrt -f\n");
    const command *taker;
    for (int32_t i = 0; (taker = command_at(i)); i++) {
        printf("complete -c trainrt -n __fish_use_subcommand -a %s -d '", taker->name);
        print_quoted(taker->summary, "\\");
        printf("'\n");
    }
    const flag *each;
    for (int32_t index = 0; (each = flag_at(index)); index++) {
        printf("complete -c trainrt -n '__fish_seen_subcommand_from");
        print_command_names(each->commands);
        printf("' -l %s", each->name + strlen("--"));
        if (each->value_name != NULL) {
            choices found = choices_of(each);
            printf(" %s -a '%s'", found.paths ? "-r -F" : "-x", found.words);
        }
        printf(" -d '");
        print_quoted(each->help, "\\");
        printf("'\n");
    }
}
