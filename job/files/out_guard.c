/* Compares a run's inputs with the files that it would replace. Files are compared and not their paths, so no
 * link can hide one. */
#include "job/files/out_guard.h"

#include "base/error.h"
#include "base/memory.h"
#include "job/files/inputs.h"
#include "job/files/out_folder.h"

typedef struct {
    const char *named;
    path_text folder;
    path_text checkpoints;
    bool goes_on; /* with a run that is there */
    file_identity *replaced;
    int32_t replaced_count;
    int32_t replaced_capacity;
} out_guard;

static trainrt_status add_replaced(const char *path, const char *name, void *context, trainrt_error *error)
{
    (void)name;
    out_guard *self = context;
    if (!RESERVE(self->replaced, self->replaced_capacity, self->replaced_count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->replaced_count += file_identity_of(path, &self->replaced[self->replaced_count]);
    return TRAINRT_OK;
}

static trainrt_status list_replaced(const job_options *options, out_guard *self, trainrt_error *error)
{
    *self = (out_guard){options->out_folder, .folder = path_resolve(options->out_folder)};
    self->checkpoints = path_join(self->folder.text, CHECKPOINT_FOLDER);
    const char *checkpoints = self->checkpoints.text;
    files_tally saved;
    TRY(files_measure(checkpoints, CHECKPOINT_FILES, &saved, error));
    self->goes_on = options->resumes && saved.count > 0;
    TRY(files_visit(self->folder.text, TOP_FILES, add_replaced, self, error));
    TRY(files_visit(path_join(self->folder.text, TEMPLATE_FOLDER).text, "*", add_replaced, self, error));
    TRY(files_visit(checkpoints, "@(" RECEIPT_FILE "|" CHECKPOINT_FILES ")*", add_replaced, self, error));
    TRY(files_visit(path_join(checkpoints, STAGING_FOLDER).text, "*", add_replaced, self, error));
    return files_visit(path_join(checkpoints, REPLACEMENT_FOLDER).text, "*", add_replaced, self, error);
}

static bool is_replaced(const out_guard *self, const input *found)
{
    if (found->kind != INPUT_FILE) {
        return path_is_same(found->path, self->folder.text) ||
               path_is_same(found->path, self->checkpoints.text);
    }
    for (int32_t i = 0; i < self->replaced_count; i++) {
        if (file_identity_equal(self->replaced[i], found->identity)) {
            return true;
        }
    }
    return false;
}

static trainrt_status check_input(const input *found, void *context, trainrt_error *error)
{
    const out_guard *self = context;
    if (is_replaced(self, found)) {
        return FAIL(error, TRAINRT_INVALID,
                    "--out %s would write over %s, which %s reads; choose another folder", self->named,
                    found->path, found->flag);
    }
    if (found->kind == INPUT_DATA_FOLDER && !self->goes_on &&
        path_is_within(self->folder.text, found->path)) {
        return FAIL(error, TRAINRT_INVALID,
                    "--out %s is inside %s, where %s would read the run's files as data; choose a folder "
                    "outside it",
                    self->named, found->path, found->flag);
    }
    return TRAINRT_OK;
}

/* With `network`, it checks only that. */
static trainrt_status guard(const job_options *options, const model *network, trainrt_error *error)
{
    out_guard self;
    trainrt_status status = list_replaced(options, &self, error);
    if (status == TRAINRT_OK) {
        status = network ? inputs_visit_model(network, check_input, &self, error)
                         : inputs_visit_named(options, check_input, &self, error);
    }
    memory_free(self.replaced);
    return status;
}

trainrt_status out_guard_named(const job_options *options, trainrt_error *error)
{
    return guard(options, NULL, error);
}

trainrt_status out_guard_model(const job_options *options, const model *network, trainrt_error *error)
{
    return guard(options, network, error);
}
