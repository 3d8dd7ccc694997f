/* Names and makes the folder of a run that has no --out. */
#include "job/files/out_name.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "job/files/out_folder.h"
#include "models/models.h"

#define RUNS_FOLDER "trainrt-runs"
#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"

typedef struct {
    char text[64];
} run_name;

/* The last part of the model's name, in characters that neither a shell nor a pattern treats specially. */
static run_name name_of_model(const char *model_name)
{
    path_text path = model_find(model_name) || !path_exists(model_name) ? path_join(".", model_name)
                                                                        : path_resolve(model_name);
    run_name name = {""};
    const char *last = path_base_name(path.text);
    text_append(name.text, sizeof name.text, "%s", last[0] ? last : "model");
    for (char *letter = name.text; *letter; letter++) {
        if (!strchr(PLAIN_CHARACTERS, *letter) || (letter == name.text && *letter == '.')) {
            *letter = '_';
        }
    }
    return name;
}

static bool is_inside_data(const job_options *options, const char *path)
{
    bool is_inside = options->validation.path && path_is_within(path, options->validation.path);
    for (int32_t i = 0; i < options->data.count; i++) {
        is_inside |= path_is_within(path, options->data.items[i]);
    }
    return is_inside;
}

/* In the working folder, or as far above it as it takes to be outside the data. */
static path_text find_runs_folder(const job_options *options)
{
    path_text path = {RUNS_FOLDER};
    while (is_inside_data(options, path.text) && !path_is_same(path_parent(path.text).text, "/")) {
        path = path_join("..", path.text);
    }
    return path;
}

typedef struct {
    int64_t highest;
    int64_t highest_saved; /* of the runs with a checkpoint */
} run_numbers;

static trainrt_status note_run(const char *path, const char *name, void *context, trainrt_error *error)
{
    run_numbers *numbers = context;
    int64_t number = size_min(strtoll(strrchr(name, '-') + 1, NULL, 10), INT64_MAX / 2);
    files_tally saved;
    TRY(files_measure(path_join(path, CHECKPOINT_FOLDER).text, CHECKPOINT_FILES, &saved, error));
    numbers->highest = size_max(numbers->highest, number);
    numbers->highest_saved = size_max(numbers->highest_saved, saved.count > 0 ? number : 0);
    return TRAINRT_OK;
}

static path_text path_of_run(const path_text *runs, const run_name *name, int64_t number)
{
    path_text path = path_join(runs->text, name->text);
    text_append(path.text, sizeof path.text, "-%" PRId64, number);
    return path;
}

trainrt_status out_name_choose(const job_options *options, path_text *path, int32_t *made_count,
                               trainrt_error *error)
{
    path_text runs = find_runs_folder(options);
    run_name name = name_of_model(options->model ? options->model : "");
    char pattern[sizeof name.text + 16] = "";
    text_append(pattern, sizeof pattern, "%s-[1-9]*([0-9])", name.text);
    run_numbers numbers = {0};
    TRY(files_visit(runs.text, pattern, note_run, &numbers, error));
    if (options->resumes && numbers.highest_saved > 0) {
        *path = path_of_run(&runs, &name, numbers.highest_saved);
        return TRAINRT_OK;
    }
    bool made_runs = mkdir(runs.text, 0777) == 0;
    int cause = made_runs ? EEXIST : errno;
    /* Another run may take a number at the same moment. */
    for (int64_t number = numbers.highest + 1; cause == EEXIST; number++) {
        *path = path_of_run(&runs, &name, number);
        cause = mkdir(path->text, 0777) == 0 ? 0 : errno;
    }
    if (cause == 0) {
        *made_count = 1 + made_runs;
        return TRAINRT_OK;
    }
    if (made_runs) {
        rmdir(runs.text);
    }
    return FAIL(error, file_status_of(cause),
                "cannot make a folder for the run in %s: %s; name one with --out, or write --out none",
                runs.text, strerror(cause));
}
