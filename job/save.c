/* Saves traces and plans, and finds out early whether all files can be written without harm. */
#include "job/save.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "job/inputs.h"
#include "job/sources.h"
#include "job/store/out_folder.h"
#include "study/axes.h"

#define MOST_SAVED_FILES 8

static trainrt_status check_writable(const char *path, trainrt_error *error)
{
    struct stat file;
    if (path_is_folder(path)) {
        return FAIL(error, TRAINRT_INVALID, "cannot write %s: it is a folder", path);
    }
    /* A link or a pipe is written directly, so a trial would empty or block it. */
    if (lstat(path, &file) == 0 && !S_ISREG(file.st_mode)) {
        return access(path, W_OK) == 0
                   ? TRAINRT_OK
                   : FAIL(error, TRAINRT_INVALID, "cannot write %s: %s", path, strerror(errno));
    }
    file_writer *trial;
    TRY(file_writer_create(path, &trial, error));
    file_writer_destroy(trial);
    return TRAINRT_OK;
}

typedef struct {
    const char *flag;
    const char *path;
    bool exists;
    file_identity identity;
} saved_file;

typedef struct {
    saved_file items[MOST_SAVED_FILES];
    size_t count;
} saved_list;

static saved_list list_saved(const options *given)
{
    const char *const named[MOST_SAVED_FILES][2] = {{"--save-trace", given->saved_trace_path},
                                                    {"--save-plan", given->saved_plan_path},
                                                    {"--save-timeline", given->saved_timeline_path},
                                                    {"--save-tensors", given->saved_tensors_path},
                                                    {"--save-ops", given->saved_ops_path},
                                                    {"--save-machine", given->saved_machine_path},
                                                    {"--report", given->report_path},
                                                    {"--csv", given->csv_path}};
    saved_list list = {.count = 0};
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (named[i][1]) {
            saved_file *file = &list.items[list.count++];
            *file = (saved_file){named[i][0], .path = named[i][1]};
            /* A pipe or a terminal loses nothing by being written. */
            file->exists = path_is_file(file->path) && file_identity_of(file->path, &file->identity);
        }
    }
    return list;
}

static bool would_be_read(const saved_file *file, const input *folder)
{
    path_text place = path_resolve(file->path);
    return inputs_would_read(folder->kind, path_base_name(place.text)) &&
           (folder->kind == INPUT_DATA_FOLDER ? path_is_within(place.text, folder->path)
                                              : path_is_same(path_parent(place.text).text, folder->path));
}

static trainrt_status check_against_input(const input *found, void *context, trainrt_error *error)
{
    const saved_list *list = context;
    for (const saved_file *file = list->items; file < list->items + list->count; file++) {
        bool is_hit = found->kind == INPUT_FILE
                          ? file->exists && file_identity_equal(file->identity, found->identity)
                          : would_be_read(file, found);
        if (is_hit && file->exists) {
            return FAIL(error, TRAINRT_INVALID, "%s would write over %s, which %s reads; choose another file",
                        file->flag, file->path, found->flag);
        }
        if (is_hit) {
            return FAIL(error, TRAINRT_INVALID,
                        "%s would put %s into %s, where %s would read it; choose another folder", file->flag,
                        file->path, found->path, found->flag);
        }
    }
    return TRAINRT_OK;
}

static bool is_same_file(const char *path, const char *other_path)
{
    return path_exists(path) ? path_is_file(path) && path_is_same(path, other_path)
                             : text_equal(path_resolve(path).text, path_resolve(other_path).text);
}

static trainrt_status check_against_outputs(const options *given, const saved_list *list,
                                            const saved_file *file, trainrt_error *error)
{
    for (const saved_file *other = list->items; other < file; other++) {
        if (is_same_file(file->path, other->path)) {
            return FAIL(error, TRAINRT_INVALID, "%s would write over %s, which %s names too", file->flag,
                        file->path, other->flag);
        }
    }
    if (given->out_folder && out_folder_owns(given->out_folder, file->path)) {
        return FAIL(error, TRAINRT_INVALID, "%s would write over %s, which belongs to the run in %s",
                    file->flag, file->path, given->out_folder);
    }
    return TRAINRT_OK;
}

trainrt_status save_check_model(const options *given, const model *network, trainrt_error *error)
{
    saved_list list = list_saved(given);
    return list.count > 0 ? inputs_visit_model(network, check_against_input, &list, error) : TRAINRT_OK;
}

/* A model that cannot be opened becomes a point with that message. */
static trainrt_status check_swept_model(const options *given, const char *name, trainrt_error *error)
{
    options point = {.model = name, .base_model = given->base_model, .is_quiet = true};
    model network = {0};
    trainrt_status status = sources_open_model(&point, &network, error);
    if (status == TRAINRT_OK) {
        status = save_check_model(given, &network, error);
    } else if (status == TRAINRT_INVALID) {
        status = TRAINRT_OK;
    }
    model_close(&network);
    return status;
}

static trainrt_status check_axis(const options *given, const axis *varied, saved_list *list,
                                 trainrt_error *error)
{
    bool varies_model = text_equal(varied->source->name, "--model");
    bool varies_machine = text_equal(varied->source->name, "--machine");
    for (int32_t i = 0; i < varied->count && (varies_model || varies_machine); i++) {
        const char *name = varied->settings[i];
        options point = {.model = varies_model ? name : NULL, .machine = varies_machine ? name : NULL};
        TRY(inputs_visit_named(&point, check_against_input, list, error));
        TRY(varies_model ? check_swept_model(given, name, error) : TRAINRT_OK);
    }
    return TRAINRT_OK;
}

/* A sweep saves its files even if some points were refused, so the inputs of all are checked first. */
static trainrt_status check_sweep(const options *given, saved_list *list, trainrt_error *error)
{
    grid axes = {.axis_count = 0};
    trainrt_status status = grid_read(given, &axes, error);
    for (int32_t i = 0; i < axes.axis_count && status == TRAINRT_OK; i++) {
        status = check_axis(given, &axes.axes[i], list, error);
    }
    grid_release(&axes);
    return status;
}

trainrt_status save_check_paths(const options *given, trainrt_error *error)
{
    saved_list list = list_saved(given);
    if (list.count == 0) {
        return TRAINRT_OK;
    }
    TRY(inputs_visit_named(given, check_against_input, &list, error));
    if (given->varied.count > 0 && !given->is_quiet) {
        TRY(check_sweep(given, &list, error));
    }
    for (const saved_file *file = list.items; file < list.items + list.count; file++) {
        TRY(check_against_outputs(given, &list, file, error));
        TRY(check_writable(file->path, error));
    }
    return TRAINRT_OK;
}

trainrt_status save_trace_and_plan(const options *given, const trainrt_trace *trace, const trainrt_plan *plan,
                                   trainrt_error *error)
{
    if (given->saved_trace_path) {
        TRY(trainrt_trace_save(trace, given->saved_trace_path, error));
    }
    return given->saved_plan_path ? trainrt_plan_save(plan, given->saved_plan_path, error) : TRAINRT_OK;
}
