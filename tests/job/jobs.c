/* Splits flags into the options of a job. */
#include "tests/job/jobs.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

int enter_scratch_folder(void **state)
{
    (void)state;
    write_uneven_rows("rows.jsonl", 1);
    return chdir(scratch_path("").text);
}

trainrt_job *job_with_handler(const char *command, const char *flags, trainrt_event_handler *handler,
                              void *context)
{
    trainrt_job *job;
    assert_ok(trainrt_job_create(command, handler, context, &job, &error));
    char words[1024] = "";
    text_append(words, sizeof words, "%s", flags);
    char *rest;
    for (const char *flag = strtok_r(words, " ", &rest); flag;) {
        const char *next = strtok_r(NULL, " ", &rest);
        bool is_value = next && strncmp(next, "--", 2) != 0;
        assert_ok(trainrt_job_set(job, flag + 2, is_value ? next : NULL, &error));
        flag = is_value ? strtok_r(NULL, " ", &rest) : next;
    }
    return job;
}

trainrt_job *job_with(const char *command, const char *flags)
{
    return job_with_handler(command, flags, NULL, NULL);
}

hash_text finish_job(trainrt_job *job)
{
    assert_ok(trainrt_job_run(job, &error));
    const char *found = trainrt_fields_text(trainrt_job_result(job), "state_hash");
    require(found, "the result has no state_hash");
    hash_text hash = {""};
    text_append(hash.text, sizeof hash.text, "%s", found);
    trainrt_job_destroy(job);
    return hash;
}
