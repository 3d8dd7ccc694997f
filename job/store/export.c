/* Writes the model into a staging folder, moves it up, and leaves a receipt. The configuration goes first and
 * comes last, so the folder never loads as a mixture of two models. */
#include "job/store/export.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "data/tokenizer/tokenizer.h"

/* How a preprocessor's configuration names them. */
enum { PILLOW_BILINEAR = 2, PILLOW_BICUBIC = 3 };

typedef struct {
    char text[256];
} receipt;

/* The sizes show up a file that was removed or cut since. */
static trainrt_status make_receipt(const options *given, const char *state_hash, receipt *made,
                                   trainrt_error *error)
{
    files_tally files;
    TRY(files_measure(given->out_folder, "@(" CONFIG_FILES "|" WEIGHT_FILES ")", &files, error));
    snprintf(made->text, sizeof made->text, "state %s in %s%s: %" PRId64 " files of %" PRId64 " bytes\n",
             state_hash, given->saved_dtype == TRAINRT_BF16 ? "bf16" : "f32",
             given->merges_lora ? ", merged" : "", files.count, files.bytes);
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

/* A model that came without one must still be shown its images as it was in training. */
static trainrt_status write_preprocessor(const dataset_report *data, const char *path, trainrt_error *error)
{
    const image_preprocessing *how = &data->preprocessing;
    const sample_layout *layout = &data->layout;
    char size[96];
    char means[128] = "";
    char deviations[128] = "";
    snprintf(size, sizeof size, "{\"height\": %" PRId64 ", \"width\": %" PRId64 "}", layout->height,
             layout->width);
    for (int64_t channel = 0; channel < layout->channels; channel++) {
        text_append(means, sizeof means, "%s%.17g", channel > 0 ? ", " : "", how->mean[channel]);
        text_append(deviations, sizeof deviations, "%s%.17g", channel > 0 ? ", " : "",
                    how->deviation[channel]);
    }
    char text[1024] = "{\n";
    if (how->shorter_side > 0) {
        text_append(
            text, sizeof text,
            "  \"image_processor_type\": \"BitImageProcessor\",\n  \"size\": {\"shortest_edge\": %" PRId64
            "},\n  \"do_center_crop\": true,\n  \"crop_size\": %s,\n",
            how->shorter_side, size);
    } else {
        text_append(text, sizeof text,
                    "  \"image_processor_type\": \"ViTImageProcessor\",\n  \"size\": %s,\n", size);
    }
    text_append(
        text, sizeof text,
        "  \"do_resize\": true,\n  \"resample\": %d,\n  \"do_rescale\": true,\n  \"do_normalize\": true,\n"
        "  \"image_mean\": [%s],\n  \"image_std\": [%s]\n}\n",
        how->resampling == RESAMPLE_BICUBIC ? PILLOW_BICUBIC : PILLOW_BILINEAR, means, deviations);
    return file_replace(path, text, (int64_t)strlen(text), error);
}

static trainrt_status stage(const job *work, char *staging, trainrt_error *error)
{
    const options *given = work->given;
    /* It is private until its files have their permissions. */
    if (mkdir(staging, 0700) != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot make %s: %s", staging, strerror(errno));
    }
    model_export_options wanted = {.merges_lora = given->merges_lora,
                                   .dtype = given->saved_dtype,
                                   .tokenizer_folder = given->tokenizer_folder};
    TRY(model_export(&work->network, work->trainer, staging, wanted, error));
    const char *tokenizer_folder =
        given->tokenizer_folder ? given->tokenizer_folder : model_describe(&work->network).folder;
    TRY(tokenizer_folder ? tokenizer_keep_class(tokenizer_folder, staging, error) : TRAINRT_OK);
    const dataset_report *data = dataset_describe(work->data);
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

trainrt_status export_model(const job *work, const keeper *keeping, const char *state_hash,
                            trainrt_error *error)
{
    const out_folder *folder = &keeping->folder;
    path_text receipt_path = path_join(folder->checkpoints.text, RECEIPT_FILE);
    receipt present;
    TRY(make_receipt(work->given, state_hash, &present, error));
    if (has_receipt(receipt_path.text, &present)) {
        return TRAINRT_OK;
    }
    TRY(keeper_make_room(keeping, keeping->needs.export_bytes, error));
    path_text staging = path_join(folder->checkpoints.text, STAGING_FOLDER);
    trainrt_status status = stage(work, staging.text, error);
    if (status == TRAINRT_OK) {
        status = publish(folder, staging.text, error);
    }
    out_folder_remove_files(staging.text, "*", NULL);
    rmdir(staging.text);
    if (status != TRAINRT_OK) {
        error_add_context(error, "the run is saved, and --resume will try its export again");
        return status;
    }
    TRY(make_receipt(work->given, state_hash, &present, error));
    return file_replace(receipt_path.text, present.text, (int64_t)strlen(present.text), error);
}
