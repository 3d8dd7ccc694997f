/* A folder with a folder of JPEG and PNG files for each class. Classes and files are in the order of their
 * names. Their paths and labels are kept in scratch files, and an image is decoded whenever it is read. */
#include <errno.h>
#include <jansson.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"
#include "data/folder.h"
#include "data/images/decode.h"
#include "data/images/preprocessing.h"

#define LARGEST_FOLDER_DEPTH 8
#define LARGEST_CLASS_FOLDER_COUNT 100000
/* Of each end of a file, which stand for its content in the fingerprint. */
#define END_BYTES 1024

typedef struct {
    int64_t path_offset;
    int32_t path_bytes;
    int32_t label;
} image_entry;

typedef struct {
    data_source *paths;
    data_source *index;
    const dataset_report *report;
    bool augments;
} image_files;

typedef struct {
    data_context *context;
    image_files *files;
    sample_set *set;
    name_list folder_names;
    json_t *labels; /* by the name of their class */
    int32_t label;
    int depth;
    const char *image_fault; /* of the last file that was skipped, though it is a JPEG or a PNG */
} folder_scan;

typedef struct {
    char head[END_BYTES];
    char tail[END_BYTES];
    int64_t count; /* of either */
    int64_t file_bytes;
} file_ends;

/* Returns 0 or an errno value. */
static int read_ends(FILE *file, file_ends *ends)
{
    struct stat status;
    if (fstat(fileno(file), &status) != 0) {
        return errno;
    }
    *ends = (file_ends){.count = size_min(status.st_size, END_BYTES), .file_bytes = status.st_size};
    int cause = file_read_at(fileno(file), ends->head, ends->count, 0);
    return cause != 0 ? cause
                      : file_read_at(fileno(file), ends->tail, ends->count, ends->file_bytes - ends->count);
}

static trainrt_status fail_to_read(const char *path, int cause, trainrt_error *error)
{
    return FAIL(error, TRAINRT_IO_ERROR, "cannot read %s: %s", path, strerror(cause));
}

static trainrt_status decode_file(const char *path, image_decoding *decoding, trainrt_error *error)
{
    file_ends ends = {0};
    decoding->file = fopen(path, "rbe");
    if (!decoding->file) {
        return fail_to_read(path, errno, error);
    }
    int cause = read_ends(decoding->file, &ends);
    const image_codec *codec = cause == 0 ? image_codec_find((text_span){ends.head, ends.count}) : NULL;
    trainrt_status status =
        codec ? codec->decode(decoding, error) : FAIL(error, TRAINRT_INVALID, "it is no longer an image");
    if (cause != 0 || ferror(decoding->file)) {
        status = fail_to_read(path, cause != 0 ? cause : EIO, error);
    }
    fclose(decoding->file);
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "cannot decode %s", path);
    }
    return status;
}

static trainrt_status read_image(const void *state, sample_part part, void *elements, trainrt_error *error)
{
    const image_files *files = state;
    image_entry entry;
    TRY(data_source_read(files->index, &entry, sizeof entry, part.sample * (int64_t)sizeof entry, error));
    if (part.field == DATA_TARGETS) {
        *(int32_t *)elements = entry.label;
        return TRAINRT_OK;
    }
    char path[PATH_MAX];
    TRY(data_source_read(files->paths, path, entry.path_bytes, entry.path_offset, error));
    image_decoding decoding = {.depth = DECODE_TRANSFORM,
                               .request = {&files->report->preprocessing, files->report->layout.channels,
                                           files->augments && part.is_training, part.key}};
    trainrt_status status = decode_file(path, &decoding, error);
    if (status == TRAINRT_OK) {
        image_transform_read(decoding.transform, part.first, part.count, elements);
    }
    image_transform_destroy(decoding.transform);
    return status;
}

static void release_files(void *state)
{
    image_files *files = state;
    data_source_destroy(files->paths);
    data_source_destroy(files->index);
}

/* Decoding everything would take as long as an epoch, so only a file that does not end as it should is
 * decoded beyond its header. `*fault` is NULL for a good image. */
static trainrt_status examine_image(FILE *file, const file_ends *ends, const char **fault,
                                    trainrt_error *error)
{
    const image_codec *codec = image_codec_find((text_span){ends->head, ends->count});
    if (!codec) {
        *fault = "they are neither JPEG nor PNG";
        return TRAINRT_OK;
    }
    text_span ending =
        span_from((text_span){ends->tail, ends->count}, size_max(ends->count - codec->ending.bytes, 0));
    image_decoding decoding = {
        .file = file, .depth = span_begins_with(ending, codec->ending) ? DECODE_HEADER : DECODE_CHECK};
    trainrt_status status = codec->decode(&decoding, error);
    *fault = NULL;
    if (status == TRAINRT_INVALID) {
        *fault = decoding.is_too_large ? "they are beyond the limits of " IMAGE_LIMITS_TEXT
                                       : "they are damaged or cut off";
        return TRAINRT_OK;
    }
    return status;
}

static trainrt_status add_file(folder_scan *scan, const char *path, trainrt_error *error)
{
    struct stat status;
    file_ends ends = {0};
    const char *fault = "they cannot be read";
    errno = 0;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
    int cause = file ? read_ends(file, &ends) : errno;
    if (file) {
        trainrt_status examined = cause == 0 ? examine_image(file, &ends, &fault, error) : TRAINRT_OK;
        cause = ferror(file) ? EIO : cause;
        fclose(file);
        TRY(examined);
        scan->image_fault = image_codec_find((text_span){ends.head, ends.count}) ? fault : scan->image_fault;
    }
    /* A file is skipped for what it is. A passing fault of the machine must not change the data. */
    if (file_status_of(cause) != TRAINRT_INVALID) {
        return fail_to_read(path, cause, error);
    }
    if (fault) {
        notice_skipped(scan->context->report, fault, path, 0);
        return TRAINRT_OK;
    }
    image_entry entry = {scan->files->paths->bytes, (int32_t)strlen(path) + 1, scan->label};
    scan->set->count++;
    scan->set->fingerprint =
        XXH3_64bits_withSeed(&ends, sizeof ends, scan->set->fingerprint + (uint64_t)entry.label);
    TRY(data_source_append(scan->files->paths, path, entry.path_bytes, error));
    return data_source_append(scan->files->index, &entry, sizeof entry, error);
}

static trainrt_status visit_entry(const char *path, void *context, trainrt_error *error)
{
    folder_scan *scan = context;
    if (!path_is_folder(path)) {
        return add_file(scan, path, error);
    }
    if (scan->depth == LARGEST_FOLDER_DEPTH) {
        return FAIL(error, TRAINRT_INVALID, "%s is more than %d folders deep; does a link lead in a circle?",
                    path, LARGEST_FOLDER_DEPTH);
    }
    scan->depth++;
    TRY(folder_visit(path, visit_entry, scan, error));
    scan->depth--;
    return TRAINRT_OK;
}

static trainrt_status note_class_folder(const char *path, void *context, trainrt_error *error)
{
    folder_scan *scan = context;
    const char *name = path_base_name(path);
    /* macOS puts this folder into archives. */
    if (!path_is_folder(path) || text_equal(name, "__MACOSX")) {
        return TRAINRT_OK;
    }
    if (scan->folder_names.count == LARGEST_CLASS_FOLDER_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "%s is beyond the limit of %d classes", path,
                    LARGEST_CLASS_FOLDER_COUNT);
    }
    return name_list_add(&scan->folder_names, span_of_text(name), error);
}

/* Of names that occur twice, the first counts. Names of folders need not be UTF-8. */
static trainrt_status index_names(json_t *labels, const char *const *names, int64_t count,
                                  trainrt_error *error)
{
    json_object_clear(labels);
    for (int64_t i = count - 1; i >= 0; i--) {
        if (names[i] && json_object_set_new_nocheck(labels, names[i], json_integer(i)) != 0) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status choose_classes(const folder_scan *scan, trainrt_error *error)
{
    const dataset_options *options = scan->context->options;
    const name_list *folders = &scan->folder_names;
    bool are_known = options->known_class_names != NULL;
    TRY(index_names(scan->labels, options->known_class_names, are_known ? options->layout.classes : 0,
                    error));
    for (int32_t i = 0; i < folders->count && are_known; i++) {
        are_known = json_object_get(scan->labels, folders->items[i]) != NULL;
    }
    int64_t count = are_known ? options->layout.classes : folders->count;
    for (int64_t i = 0; i < count; i++) {
        const char *name = are_known ? options->known_class_names[i] : folders->items[i];
        TRY(name_list_add(scan->context->class_names, span_of_text(name ? name : ""), error));
    }
    sample_layout *layout = &scan->context->report->layout;
    layout->classes = size_max(layout->classes, count);
    return TRAINRT_OK;
}

static trainrt_status scan_classes(folder_scan *scan, const char *folder, trainrt_error *error)
{
    const name_list *classes = scan->context->class_names;
    TRY(folder_visit(folder, note_class_folder, scan, error));
    TRY(classes->count == 0 ? choose_classes(scan, error) : TRAINRT_OK);
    TRY(index_names(scan->labels, (const char *const *)classes->items, classes->count, error));
    for (int32_t i = 0; i < scan->folder_names.count; i++) {
        const char *name = scan->folder_names.items[i];
        path_text path = path_join(folder, name);
        const json_t *label = json_object_get(scan->labels, name);
        if (!label) {
            return FAIL(error, TRAINRT_INVALID, "%s is a class that the training data does not have",
                        path.text);
        }
        scan->label = (int32_t)json_integer_value(label);
        TRY(visit_entry(path.text, scan, error));
    }
    if (scan->set->count == 0 && scan->image_fault) {
        return FAIL(error, TRAINRT_INVALID, "all the images in %s were skipped: %s", folder,
                    scan->image_fault);
    }
    if (scan->set->count == 0) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the folder %s holds no IDX files, CIFAR batches or images.npy, and no folder of JPEG or PNG "
            "files for each class",
            folder);
    }
    TRY(data_source_flush(scan->files->paths, error));
    return data_source_flush(scan->files->index, error);
}

/* Without other orders, images are treated as ImageNet's are: the crop is 224 of 256. */
static trainrt_status settle_preprocessing(data_context *context, trainrt_error *error)
{
    TRY(preprocessing_begin(context, error));
    const sample_layout *layout = &context->report->layout;
    image_preprocessing *preprocessing = &context->report->preprocessing;
    if (preprocessing->height == 0) {
        preprocessing->height = layout->height;
        preprocessing->width = layout->width;
        preprocessing->shorter_side = size_max(layout->height, layout->width) * 256 / 224;
    }
    if (preprocessing->deviation[0] == 0) {
        preprocessing_use_imagenet_statistics(preprocessing);
    }
    return TRAINRT_OK;
}

static bool class_folders_recognize(const data_origin *origin)
{
    return origin->is_folder && origin->split == DATA_TRAINING;
}

static trainrt_status class_folders_open(data_origin *origin, sample_set *set, trainrt_error *error)
{
    data_context *context = origin->context;
    if (context->report->layout.target == TARGET_PIXEL_LABELS) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the model needs a label for each pixel, but the folder %s has no images.npy and masks.npy",
            origin->path);
    }
    TRY(context->has_images ? TRAINRT_OK : settle_preprocessing(context, error));
    TRY(preprocessing_apply_size(context->report, error));
    image_files *files = NEW(image_files);
    if (!files) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *files = (image_files){.report = context->report, .augments = !context->options->skips_augmentation};
    *set =
        (sample_set){.description = "images", .state = files, .read = read_image, .release = release_files};
    context->report->is_costly = true;
    TRY(data_source_create_scratch(origin->path, context->options->scratch_folder, &files->paths, error));
    TRY(data_source_create_scratch(origin->path, context->options->scratch_folder, &files->index, error));
    folder_scan scan = {.context = context, .files = files, .set = set, .labels = json_object()};
    trainrt_status status =
        scan.labels ? scan_classes(&scan, origin->path, error) : FAIL_OUT_OF_MEMORY(error);
    json_decref(scan.labels);
    name_list_clear(&scan.folder_names);
    return status;
}

const data_format class_folder_format = {DATA_IMAGES, class_folders_recognize, class_folders_open};
