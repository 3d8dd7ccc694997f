/* Finds a line by its key, and reads the number that follows. */
#include "base/kernel_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"

int64_t kernel_file_number(const char *folder, const char *name, const char *key)
{
    FILE *file = fopen(path_join(folder, name).text, "re");
    if (file == NULL) {
        return -1;
    }
    char line[4096];
    int64_t number = -1;
    while (fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, key, strlen(key)) == 0) {
            char *start = line + strlen(key);
            char *end;
            long long value = strtoll(start, &end, 10);
            number = end == start ? -1 : value;
            break;
        }
    }
    fclose(file);
    return number;
}
