/* Preloads the injector, and hashes folders. */
#include "tests/faults/faulty_program.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/size.h"
#include "base/text.h"
#include "job/files/files.h"

program program_run_faulty(const char *arguments)
{
    static char sanitizer_options[1024];
    if (!sanitizer_options[0]) {
        const char *given = getenv("ASAN_OPTIONS");
        text_append(sanitizer_options, sizeof sanitizer_options, "verify_asan_link_order=0:%s",
                    given ? given : "");
        setenv("ASAN_OPTIONS", sanitizer_options, 1);
        setenv(BOARD_VARIABLE, board_path().text, 1);
    }
    setenv("LD_PRELOAD", INJECTOR_PATH, 1);
    program run = program_start("%s", arguments);
    unsetenv("LD_PRELOAD");
    program_wait(&run);
    return run;
}

static uint64_t hash_contents(const char *path, uint64_t hash)
{
    FILE *file = fopen(path, "rbe");
    require(file, "cannot read %s", path);
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t bytes; (bytes = getline(&line, &capacity, file)) > 0;) {
        const char *time = text_ends_with(path, "metrics.jsonl") ? strstr(line, "\"seconds\"") : NULL;
        hash = XXH3_64bits_withSeed(line, (size_t)(time ? time - line : bytes), hash);
    }
    free(line);
    fclose(file);
    return hash;
}

static trainrt_status note_kept_file(const char *path, const char *name, void *context, trainrt_error *error)
{
    (void)error;
    folder_survey *survey = context;
    if (files_match("step-+([0-9]).ckpt", name)) {
        survey->newest_step = size_max(survey->newest_step, strtoll(name + strlen("step-"), NULL, 10));
    } else if (!files_match("@(trainrt.lock|exported.txt)", name)) {
        snprintf(survey->stray, sizeof survey->stray, "%s", path);
    }
    return TRAINRT_OK;
}

static trainrt_status note_file(const char *path, const char *name, void *context, trainrt_error *error)
{
    folder_survey *survey = context;
    if (text_equal(name, "checkpoints")) {
        survey->is_a_run = true;
        return files_visit(path, "*", note_kept_file, survey, error);
    }
    if (files_match("@(*.partial|trainrt-*)", name)) {
        snprintf(survey->stray, sizeof survey->stray, "%s", path);
    } else {
        survey->names = XXH3_64bits_withSeed(name, strlen(name), survey->names);
        survey->contents = hash_contents(path, survey->contents);
    }
    return TRAINRT_OK;
}

folder_survey survey_folder(const char *name)
{
    folder_survey survey = {0};
    assert_ok(files_visit(scratch_path(name).text, "*", note_file, &survey, &error));
    return survey;
}
