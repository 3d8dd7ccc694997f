/* Fuzzes the options of jobs. The bundle's options name the command, and its file has a line for each option:
 * its name, and maybe "=" and a value. */
#include <string.h>

#include "base/text.h"
#include "tests/fuzz/targets.h"
#include "trainrt_job.h"

trainrt_status fuzz_options(const bundle *files, trainrt_error *error)
{
    char lines[4096] = "";
    if (files->count > 0) {
        text_append(lines, sizeof lines, "%.*s", (int)files->contents[0].bytes, files->contents[0].start);
    }
    trainrt_job *job;
    trainrt_status status = trainrt_job_create(files->options, NULL, NULL, &job, error);
    for (char *rest = lines; status == TRAINRT_OK && rest && rest[0];) {
        char *value = strsep(&rest, "\n");
        const char *name = strsep(&value, "=");
        status = trainrt_job_set(job, name, value, error);
        PROMISE(status != TRAINRT_OK || trainrt_command_takes(files->options, name));
    }
    trainrt_job_destroy(job);
    return status;
}
