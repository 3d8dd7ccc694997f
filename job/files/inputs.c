/* Lists a job's inputs: the files that its options name, and those inside its folders. */
#include "job/files/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "data/dataset.h"
#include "job/files/out_folder.h"

#define READ_MODEL_FILES "@(" MODEL_FILES "|*.safetensors|*.jinja)"

typedef struct {
    input_visitor *visit;
    void *context;
    const char *flag;
    const char *resumed_folder; /* or NULL */
} input_search;

/* The folders above one that is being listed, by which a link back to one of them is known. */
typedef struct folder_chain {
    file_identity identity;
    const struct folder_chain *parent;
} folder_chain;

bool file_identity_of(const char *path, file_identity *identity)
{
    struct stat file;
    if (stat(path, &file) != 0) {
        return false;
    }
    *identity = (file_identity){file.st_dev, file.st_ino};
    return true;
}

bool file_identity_equal(file_identity a, file_identity b)
{
    return a.device == b.device && a.inode == b.inode;
}

bool inputs_would_read(input_kind folder, const char *name)
{
    return folder == INPUT_MODEL_FOLDER ? files_match(READ_MODEL_FILES, name)
                                        : name[0] != '.' && !text_ends_with(name, ".html");
}

/* `folder_kind` counts only if the path is a folder's. It returns false if the path names nothing. */
static bool find_input(const input_search *search, const char *path, input_kind folder_kind, input *found)
{
    struct stat file;
    if (!path || stat(path, &file) != 0) {
        return false;
    }
    *found = (input){search->flag, path, S_ISDIR(file.st_mode) ? folder_kind : INPUT_FILE,
                     .identity = {file.st_dev, file.st_ino}};
    return true;
}

static trainrt_status visit_file(const char *path, const char *name, void *context, trainrt_error *error)
{
    (void)name;
    const input_search *search = context;
    input found;
    return find_input(search, path, INPUT_FILE, &found) ? search->visit(&found, search->context, error)
                                                        : TRAINRT_OK;
}

static trainrt_status visit_model_path(const char *path, void *context, trainrt_error *error)
{
    const input_search *search = context;
    input found;
    if (!find_input(search, path, INPUT_MODEL_FOLDER, &found)) {
        return TRAINRT_OK;
    }
    TRY(search->visit(&found, search->context, error));
    return found.kind == INPUT_FILE ? TRAINRT_OK
                                    : files_visit(path, READ_MODEL_FILES, visit_file, context, error);
}

/* A folder that the user may not list holds no input. */
static trainrt_status check_listing(const char *folder, int cause, trainrt_error *error)
{
    return cause == 0 || file_status_of(cause) == TRAINRT_INVALID
               ? TRAINRT_OK
               : FAIL(error, file_status_of(cause), "cannot list %s: %s", folder, strerror(cause));
}

/* A data folder may hold millions of names, so they are neither sorted nor kept. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the folders are, which PATH_MAX bounds. */
static trainrt_status visit_data_path(const input_search *search, const char *path, const folder_chain *above,
                                      trainrt_error *error)
{
    input found;
    if (!find_input(search, path, INPUT_DATA_FOLDER, &found)) {
        return TRAINRT_OK;
    }
    if (found.kind == INPUT_FILE) {
        return search->visit(&found, search->context, error);
    }
    bool is_passed_over = above && path_is_same(path, search->resumed_folder);
    for (const folder_chain *link = above; link; link = link->parent) {
        is_passed_over |= file_identity_equal(link->identity, found.identity);
    }
    if (is_passed_over) {
        return TRAINRT_OK;
    }
    TRY(search->visit(&found, search->context, error));
    DIR *listing = opendir(path);
    if (!listing) {
        return check_listing(path, errno, error);
    }
    folder_chain chain = {found.identity, above};
    trainrt_status status = TRAINRT_OK;
    for (bool has_more = true; has_more && status == TRAINRT_OK;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        has_more = entry != NULL;
        if (!entry) {
            status = check_listing(path, errno, error);
        } else if (inputs_would_read(INPUT_DATA_FOLDER, entry->d_name)) {
            status = visit_data_path(search, path_join(path, entry->d_name).text, &chain, error);
        }
    }
    closedir(listing);
    return status;
}

static trainrt_status visit_data(input_search search, const char *flag, const char *path,
                                 trainrt_error *error)
{
    search.flag = flag;
    return path && !text_equal(path, DATASET_SYNTHETIC) ? visit_data_path(&search, path, NULL, error)
                                                        : TRAINRT_OK;
}

trainrt_status inputs_visit_named(const job_options *options, input_visitor *visit, void *context,
                                  trainrt_error *error)
{
    /* A run that lies inside its data may go on there: the data's fingerprint shows if it is read back. */
    input_search search = {visit, context, .resumed_folder = options->resumes ? options->out_folder : NULL};
    const char *const models[][2] = {
        {"--model", options->model && !model_find(options->model) ? options->model : NULL},
        {"--base", options->base_model},
        {"--tokenizer", options->tokenizer_folder}};
    const char *const files[][2] = {
        {"--machine", options->machine}, {"--trace", options->trace_path}, {"--plan", options->plan_path}};
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        search.flag = models[i][0];
        TRY(visit_model_path(models[i][1], &search, error));
    }
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        search.flag = files[i][0];
        TRY(visit_file(files[i][1], NULL, &search, error));
    }
    for (int32_t i = 0; i < options->data.count; i++) {
        TRY(visit_data(search, "--data", options->data.items[i], error));
    }
    return visit_data(search, "--validation", options->validation.path, error);
}

trainrt_status inputs_visit_model(const model *network, input_visitor *visit, void *context,
                                  trainrt_error *error)
{
    input_search search = {visit, context, .flag = "--model"};
    TRY(visit_model_path(model_describe(network).folder, &search, error));
    return model_visit_files(network, visit_model_path, &search, error);
}
