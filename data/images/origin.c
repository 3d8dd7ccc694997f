/* Finds the splits in a folder of images, and the format of each. */
#include "data/images/origin.h"

#include "base/text.h"
#include "data/files/folder.h"
#include "data/samples/file_kind.h"

/* The first that recognizes the data reads it. */
static const data_format *const formats[] = {&idx_format, &cifar_format, &npy_image_format,
                                             &class_folder_format};

static const char *const split_names[DATA_SPLIT_COUNT][5] = {{"train", "training"},
                                                             {"validation", "val", "valid", "test"}};

static bool is_split_name(const char *name)
{
    for (int split = 0; split < DATA_SPLIT_COUNT; split++) {
        for (const char *const *known = split_names[split]; *known; known++) {
            if (text_equal(name, *known)) {
                return true;
            }
        }
    }
    return false;
}

static trainrt_status refuse_class_folder(const char *path, void *context, trainrt_error *error)
{
    (void)context;
    (void)error;
    return path_is_folder(path) && !is_split_name(path_base_name(path)) ? TRAINRT_INVALID : TRAINRT_OK;
}

/* "train" is also a vehicle. Beside the folders of other classes, a folder of that name is a split only if it
 * has folders of classes itself. */
static bool is_split_folder(const char *parent, const char *path)
{
    return path_is_folder(path) && (folder_visit(path, refuse_class_folder, NULL, NULL) == TRAINRT_INVALID ||
                                    folder_visit(parent, refuse_class_folder, NULL, NULL) == TRAINRT_OK);
}

static bool find_split(const char *folder, data_split split, path_text *path)
{
    for (const char *const *name = split_names[split]; *name; name++) {
        if (!folder_has_file(folder, *name, path) && is_split_folder(folder, path->text)) {
            return true;
        }
    }
    return false;
}

static const data_format *find_format(const data_origin *origin)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i]->recognizes(origin)) {
            return formats[i];
        }
    }
    return NULL;
}

bool image_origin_has_split(data_context *context, const char *path, data_split split)
{
    path_text found;
    if (!path_is_folder(path)) {
        return false;
    }
    const data_format *format =
        find_format(&(data_origin){.context = context, .path = path, .split = split, .is_folder = true});
    return (format && format != &class_folder_format) || find_split(path, split, &found);
}

static trainrt_status open_origin(data_origin *origin, sample_set *set, trainrt_error *error)
{
    const data_format *format = find_format(origin);
    if (format) {
        return format->open(origin, set, error);
    }
    return origin->is_text
               ? FAIL(error, TRAINRT_INVALID, "%s holds text, but the model reads images", origin->path)
               : FAIL(error, TRAINRT_INVALID, "%s is in no format that is known for images", origin->path);
}

trainrt_status image_origin_open(data_context *context, const char *path, data_split split,
                                 bool is_for_testing, sample_set *set, trainrt_error *error)
{
    data_origin origin = {.context = context, .path = path, .is_for_testing = is_for_testing};
    origin.split = image_origin_has_split(context, path, split) ? split : DATA_TRAINING;
    path_text split_path;
    if (find_split(path, origin.split, &split_path)) {
        origin.path = split_path.text;
        origin.split = DATA_TRAINING;
    }
    char head[DATA_HEAD_BYTES];
    origin.is_folder = path_is_folder(origin.path);
    trainrt_status status = origin.is_folder ? TRAINRT_OK : origin_open_file(&origin, head, error);
    if (status == TRAINRT_OK) {
        status = open_origin(&origin, set, error);
    }
    data_source_destroy(origin.file);
    return status;
}

bool image_origin_has_arrays(data_context *context, const char *folder)
{
    const data_format *format =
        find_format(&(data_origin){.context = context, .path = folder, .is_folder = true});
    return format && format != &class_folder_format;
}
