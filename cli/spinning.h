/* How long OpenMP's threads spin before they sleep. */
#ifndef CLI_SPINNING_H
#define CLI_SPINNING_H

/* Unless the user has chosen, starts the program again with a short spin. Returns if there is no need or no
 * way. Call it before anything else, with the arguments of main. */
void spinning_shorten(char *const *arguments);

#endif
