/* Telling the user how to go on with a run that has stopped. */
#ifndef CLI_OUTPUT_RESUME_HINT_H
#define CLI_OUTPUT_RESUME_HINT_H

/* Prints the run's own command, with its --out and --resume, as a shell would take it. `arguments`
 * follow the command's name and end with NULL. */
void resume_hint_print(char *const *arguments, const char *out_folder);

#endif
