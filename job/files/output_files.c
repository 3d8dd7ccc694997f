/* Finds out early whether all the files that the options name can be written without harm. */
#include "job/files/output_files.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "job/files/inputs.h"
#include "job/files/out_folder.h"
#include "job/options/table.h"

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
    saved_file items[MOST_OPTIONS];
    size_t count;
} saved_list;

static saved_list list_saved(const job_options *options)
{
    saved_list list = {.count = 0};
    const option_row *row;
    for (int32_t index = 0; (row = option_at(index)); index++) {
        if (row->type == &output_file_type && options->is_set[index]) {
            saved_file *file = &list.items[list.count++];
            *file =
                (saved_file){row->name, .path = *(const char *const *)((const char *)options + row->offset)};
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

static trainrt_status check_against_outputs(const job_options *options, const saved_list *list,
                                            const saved_file *file, trainrt_error *error)
{
    for (const saved_file *other = list->items; other < file; other++) {
        if (is_same_file(file->path, other->path)) {
            return FAIL(error, TRAINRT_INVALID, "%s would write over %s, which %s names too", file->flag,
                        file->path, other->flag);
        }
    }
    if (options->out_folder && out_folder_owns(options->out_folder, file->path)) {
        return FAIL(error, TRAINRT_INVALID, "%s would write over %s, which belongs to the run in %s",
                    file->flag, file->path, options->out_folder);
    }
    return TRAINRT_OK;
}

trainrt_status output_files_check_model(const job_options *options, const model *network,
                                        trainrt_error *error)
{
    saved_list list = list_saved(options);
    return list.count > 0 ? inputs_visit_model(network, check_against_input, &list, error) : TRAINRT_OK;
}

bool output_files_are_named(const job_options *options)
{
    return list_saved(options).count > 0;
}

bool output_files_show_timeline(const job_options *options)
{
    return options->report_path || options->saved_timeline_path || options->saved_tensors_path ||
           options->saved_ops_path;
}

trainrt_status output_files_check_inputs(const job_options *options, const job_options *reader,
                                         trainrt_error *error)
{
    saved_list list = list_saved(options);
    return list.count > 0 ? inputs_visit_named(reader, check_against_input, &list, error) : TRAINRT_OK;
}

trainrt_status output_files_check(const job_options *options, trainrt_error *error)
{
    TRY(output_files_check_inputs(options, options, error));
    saved_list list = list_saved(options);
    for (const saved_file *file = list.items; file < list.items + list.count; file++) {
        TRY(check_against_outputs(options, &list, file, error));
        TRY(check_writable(file->path, error));
    }
    return TRAINRT_OK;
}
