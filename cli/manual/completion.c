/* Completion for bash, zsh and fish: the commands, the flags that each takes, and their values. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/manual/manual.h"
#include "trainrt_study.h"

/* What may follow a flag. */
typedef struct {
    char words[2048]; /* each after a space */
    bool paths;
} choices;

/* In a value's name, such as "SIZE|none", the alternatives in lower case stand for themselves. */
static void add_literal_words(const char *value_name, choices *found)
{
    while (*value_name != '\0') {
        int length = (int)strcspn(value_name, "|");
        if (islower((unsigned char)value_name[0])) {
            text_append(found->words, sizeof found->words, " %.*s", length, value_name);
        }
        value_name += length + (value_name[length] == '|');
    }
}

static choices choices_of(const flag *chosen)
{
    static const struct {
        const char *flag_name;
        const char *words;
        const char *(*name_at)(int32_t index);
    } KNOWN[] = {
        {"--data", .words = "synthetic"},
        {"--device", .words = "auto cuda cpu ref"},
        {"--dtype", .words = "f32 bf16"},
        {"--effort", .words = "low normal high"},
        {"--machine", .words = "this", .name_at = trainrt_machine_name},
        {"--model", .name_at = trainrt_model_name},
        {"--optimizer", .words = "adamw adamw-8bit sgd"},
        {"--policy", .name_at = trainrt_policy_name},
        {"--save-dtype", .words = "f32 bf16"},
        {"--schedule", .words = "constant cosine"},
        {"--state-dtype", .words = "f32 bf16"},
    };
    const char *value = chosen->value_name;
    choices found = {.paths = strstr(value, "FILE") || strstr(value, "PATH") || strstr(value, "FOLDER")};
    add_literal_words(value, &found);
    for (size_t i = 0; i < COUNT_OF(KNOWN); i++) {
        if (!text_equal(chosen->name, KNOWN[i].flag_name)) {
            continue;
        }
        if (KNOWN[i].words != NULL) {
            text_append(found.words, sizeof found.words, " %s", KNOWN[i].words);
        }
        for (int32_t index = 0; KNOWN[i].name_at != NULL && KNOWN[i].name_at(index) != NULL; index++) {
            text_append(found.words, sizeof found.words, " %s", KNOWN[i].name_at(index));
        }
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

/* Those that take the flag, or with NULL all. */
static void print_command_names(const flag *taken)
{
    const command *each;
    for (int32_t index = 0; (each = command_at(index)); index++) {
        if (!taken || flag_is_of(taken, each)) {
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
    print_command_names(NULL);
    printf("' ;;\n");
    flag each;
    for (int32_t index = 0; flag_at(index, &each); index++) {
        if (each.value_name != NULL) {
            choices found = choices_of(&each);
            printf("    *,%s) words='%s'%s ;;\n", each.name, found.words, found.paths ? " paths=1" : "");
        }
    }
    const command *taker;
    for (int32_t i = 0; (taker = command_at(i)); i++) {
        printf("    *,%s,*) words='", taker->name);
        for (int32_t index = 0; flag_at(index, &each); index++) {
            if (flag_is_of(&each, taker)) {
                printf(" %s", each.name);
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
        flag each;
        for (int32_t index = 0; flag_at(index, &each); index++) {
            if (flag_is_of(&each, taker)) {
                print_zsh_flag(&each);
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
    flag each;
    for (int32_t index = 0; flag_at(index, &each); index++) {
        printf("complete -c trainrt -n '__fish_seen_subcommand_from");
        print_command_names(&each);
        printf("' -l %s", each.name + strlen("--"));
        if (each.value_name != NULL) {
            choices found = choices_of(&each);
            printf(" %s -a '%s'", found.paths ? "-r -F" : "-x", found.words);
        }
        printf(" -d '");
        print_quoted(each.help, "\\");
        printf("'\n");
    }
}
