/* Writes the model into a staging folder, moves it up, and leaves a receipt. The configuration goes first and
 * comes last, so the folder never loads as a mixture of two models. */
#include "job/store/export.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/file.h"
#include "base/json/writer.h"
#include "base/text.h"
#include "data/tokenizer/tokenizer.h"
#include "job/options/table.h"

/* How a preprocessor's configuration names them. */
enum { PILLOW_BILINEAR = 2, PILLOW_BICUBIC = 3 };

typedef struct {
    char text[256];
} receipt;

model_export_options export_options(const job_options *options)
{
    bool has_dtype = options_is_set(options, "--save-dtype");
    return (model_export_options){.merges_lora = options->merges_lora,
                                  .dtype = has_dtype ? options->saved_dtype : options->state_dtype,
                                  .converts_all = has_dtype,
                                  .tokenizer_folder = options->tokenizer_folder};
}

/* The sizes show up a file that was removed or cut since. */
static trainrt_status make_receipt(const job_options *options, const char *state_hash, receipt *made,
                                   trainrt_error *error)
{
    files_tally files;
    TRY(files_measure(options->out_folder, "@(" CONFIG_FILES "|" WEIGHT_FILES ")", &files, error));
    model_export_options wanted = export_options(options);
    snprintf(made->text, sizeof made->text, "state %s in %s%s%s: %" PRId64 " files of %" PRId64 " bytes\n",
             state_hash, dtype_name(wanted.dtype), wanted.converts_all ? "" : " or as stored",
             wanted.merges_lora ? ", merged" : "", files.count, files.bytes);
    return TRAINRT_OK;
}

static bool has_receipt(const char *path, const receipt *expected)
{
    receipt found;
    FILE *file = fopen(path, "re");
    bool is_equal =
        file && fgets(found.text, sizeof found.text, file) && text_equal(found.text, expected->text);
    if (file) {
        fclose(file);
    }
    return is_equal;
}

static json_t *list_of_numbers(const double *numbers, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) {
        list = json_array_with(list, json_real(numbers[i]));
    }
    return list;
}

/* A model that came without an image processor must still be shown its images as it was in training. */
static trainrt_status write_preprocessor(const dataset_report *data, const char *path, trainrt_error *error)
{
    const image_preprocessing *how = &data->preprocessing;
    const sample_layout *layout = &data->layout;
    bool crops = how->shorter_side > 0;
    json_t *size =
        json_pack("{sI sI}", "height", (json_int_t)layout->height, "width", (json_int_t)layout->width);
    json_t *config =
        json_pack("{ss}", "image_processor_type", crops ? "BitImageProcessor" : "ViTImageProcessor");
    if (crops) {
        config = json_object_with(config, "size",
                                  json_pack("{sI}", "shortest_edge", (json_int_t)how->shorter_side));
        config = json_object_with(config, "do_center_crop", json_true());
    }
    config = json_object_with(config, crops ? "crop_size" : "size", size);
    config = json_object_with(config, "do_resize", json_true());
    config = json_object_with(
        config, "resample",
        json_integer(how->resampling == RESAMPLE_BICUBIC ? PILLOW_BICUBIC : PILLOW_BILINEAR));
    config = json_object_with(config, "do_rescale", json_true());
    config = json_object_with(config, "do_normalize", json_true());
    config = json_object_with(config, "image_mean", list_of_numbers(how->mean, layout->channels));
    config = json_object_with(config, "image_std", list_of_numbers(how->deviation, layout->channels));
    trainrt_status status = json_write_file(path, config, JSON_INDENT(2), error);
    json_decref(config);
    return status;
}

/* Writes the model's files into a new folder with that mode. */
static trainrt_status stage(const job_state *job, const char *staging, mode_t mode, trainrt_error *error)
{
    const job_options *options = job->options;
    if (mkdir(staging, mode) != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot make %s: %s", staging, strerror(errno));
    }
    TRY(model_export(&job->network, job->trainer, staging, export_options(options), error));
    const char *tokenizer_folder =
        options->tokenizer_folder ? options->tokenizer_folder : model_describe(&job->network).folder;
    TRY(tokenizer_folder ? tokenizer_keep_class(tokenizer_folder, staging, error) : TRAINRT_OK);
    const dataset_report *data = dataset_describe(job->data);
    path_text preprocessor = path_join(staging, PREPROCESSOR_FILE);
    bool is_normalised = data->layout.kind == DATA_IMAGES && data->layout.channels <= DATA_COLOUR_CHANNELS &&
                         data->preprocessing.deviation[0] > 0;
    return is_normalised && !path_exists(preprocessor.text)
               ? write_preprocessor(data, preprocessor.text, error)
               : TRAINRT_OK;
}

/* Earlier weights may have had another name: in shards, or as an adapter. */
static trainrt_status keep_access(const char *path, const char *name, void *top, trainrt_error *error)
{
    files_tally weights = {0};
    if (files_match(WEIGHT_FILES, name) && !folder_has(top, name)) {
        TRY(files_measure(top, "?(adapter_)model*.safetensors", &weights, error));
    }
    return files_copy_access(path_join(top, weights.count > 0 ? weights.last_name : name).text, path, error);
}

static trainrt_status publish(const out_folder *folder, const char *staging, trainrt_error *error)
{
    char *top = (char *)folder->path;
    path_text templates = path_join(top, TEMPLATE_FOLDER);
    TRY(files_visit(staging, "*", keep_access, top, error));
    TRY(files_visit(path_join(staging, TEMPLATE_FOLDER).text, "*", keep_access, templates.text, error));
    TRY(files_remove(folder->checkpoints.text, RECEIPT_FILE, error));
    TRY(files_remove(top, CONFIG_FILES, error));
    TRY(out_folder_remove_files(top, MODEL_FILES, error));
    TRY(files_visit(staging, "!(" CONFIG_FILES ")", files_move_into, top, error));
    TRY(files_sync(top, error));
    TRY(files_visit(staging, CONFIG_FILES, files_move_into, top, error));
    return files_sync(top, error);
}

trainrt_status export_model(const job_state *job, const checkpoint_manager *manager, const char *state_hash,
                            trainrt_error *error)
{
    const out_folder *folder = &manager->folder;
    path_text receipt_path = path_join(folder->checkpoints.text, RECEIPT_FILE);
    receipt present;
    TRY(make_receipt(job->options, state_hash, &present, error));
    if (has_receipt(receipt_path.text, &present)) {
        return TRAINRT_OK;
    }
    TRY(checkpoints_make_room(manager, manager->needs.export_bytes, error));
    path_text staging = path_join(folder->checkpoints.text, STAGING_FOLDER);
    /* It is private until its files have their permissions. */
    trainrt_status status = stage(job, staging.text, 0700, error);
    if (status == TRAINRT_OK) {
        status = publish(folder, staging.text, error);
    }
    out_folder_remove_files(staging.text, "*", NULL);
    rmdir(staging.text);
    if (status != TRAINRT_OK) {
        error_add_context(error, "the run is saved, and --resume will try its export again");
        return status;
    }
    TRY(make_receipt(job->options, state_hash, &present, error));
    return file_replace(receipt_path.text, present.text, (int64_t)strlen(present.text), error);
}

trainrt_status export_to_new_folder(const job_state *job, const char *folder, trainrt_error *error)
{
    path_text target = path_resolve(folder);
    path_text staging = target;
    text_append(staging.text, sizeof staging.text, ".%d.partial", (int)getpid());
    if (path_exists(target.text) || path_exists(staging.text)) {
        return FAIL(error, TRAINRT_INVALID, "cannot export to %s: it exists; name a new folder",
                    path_exists(target.text) ? folder : staging.text);
    }
    trainrt_status status = stage(job, staging.text, 0777, error);
    if (status == TRAINRT_OK) {
        status = files_sync(staging.text, error);
    }
    if (status == TRAINRT_OK && rename(staging.text, target.text) != 0) {
        status = FAIL(error, file_status_of(errno), "cannot make %s: %s", folder, strerror(errno));
    }
    if (status != TRAINRT_OK) {
        out_folder_remove_files(staging.text, "*", NULL);
        rmdir(staging.text);
        return status;
    }
    return files_sync(path_parent(target.text).text, error);
}
