/* Prints the man page or a completion, for the build to install. */
#include <stdio.h>

#include "base/text.h"
#include "cli/manual/manual.h"

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } FORMS[] = {{"man", print_man_page},
                 {"bash", print_bash_completion},
                 {"zsh", print_zsh_completion},
                 {"fish", print_fish_completion}};
    for (size_t i = 0; count == 2 && i < COUNT_OF(FORMS); i++) {
        if (text_equal(arguments[1], FORMS[i].name)) {
            FORMS[i].print();
            return fflush(stdout) != 0 || ferror(stdout);
        }
    }
    fprintf(stderr, "usage: trainrt_manual man|bash|zsh|fish\n");
    return 2;
}
