/* Writes the command that goes on with a run, quoted for a shell. */
#include "cli/output/resume_hint.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/unicode.h"
#include "cli/output/output.h"

#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.,:=%+@/-"

/* A control character leaves the quotes and goes byte by byte as $'\x1b', which a terminal does not obey. */
static void print_quoted(const char *word)
{
    fputc('\'', stderr);
    for (const char *end = word + strlen(word); word < end;) {
        utf8_character character = utf8_first_character((text_span){word, end - word});
        for (int32_t i = 0; i < character.bytes; i++, word++) {
            if (!character.is_valid || unicode_is_control(character.code)) {
                fprintf(stderr, "'$'\\x%02x''", (unsigned char)*word);
            } else if (*word == '\'') {
                fputs("'\\''", stderr);
            } else {
                fputc(*word, stderr);
            }
        }
    }
    fputc('\'', stderr);
}

static void print_word(const char *word)
{
    fputc(' ', stderr);
    if (word[0] && word[strspn(word, PLAIN_CHARACTERS)] == '\0') {
        fputs(word, stderr);
    } else {
        print_quoted(word);
    }
}

void resume_hint_print(char *const *arguments, const char *out_folder)
{
    bool names_folder = false;
    fputs("to go on:", stderr);
    print_word(program_invocation_name);
    print_word("train");
    for (char *const *argument = arguments; *argument; argument++) {
        names_folder |= text_equal(*argument, "--out") || strncmp(*argument, "--out=", strlen("--out=")) == 0;
        if (!text_equal(*argument, "--overwrite") && !text_equal(*argument, "--resume")) {
            print_word(*argument);
        }
    }
    if (!names_folder) {
        print_word("--out");
        print_word(out_folder);
    }
    fputs(" --resume\n", stderr);
}
