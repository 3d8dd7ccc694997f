/* Writes the command that goes on with a run, quoted for a shell. */
#include "cli/output/resume_hint.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "cli/output/output.h"

#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.,:=%+@/-"

/* A control character leaves the quotes and goes byte by byte as $'\x1b', which a terminal does not obey. */
static void print_quoted(const char *word)
{
    fputc('\'', stderr);
    for (const char *end = word + strlen(word); word < end;) {
        output_character character = output_read_character(word, (size_t)(end - word));
        for (size_t i = 0; i < character.bytes; i++, word++) {
            if (character.is_control || !character.is_utf8) {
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

void resume_hint_print(const options *given)
{
    bool names_folder = false;
    fputs("to go on:", stderr);
    print_word(program_invocation_name);
    print_word("train");
    for (char *const *argument = given->arguments; *argument; argument++) {
        names_folder |= text_equal(*argument, "--out") || strncmp(*argument, "--out=", strlen("--out=")) == 0;
        if (!text_equal(*argument, "--overwrite") && !text_equal(*argument, "--resume")) {
            print_word(*argument);
        }
    }
    if (!names_folder) {
        print_word("--out");
        print_word(given->out_folder);
    }
    fputs(" --resume\n", stderr);
}
