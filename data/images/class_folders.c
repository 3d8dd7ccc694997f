/* A folder with a folder of JPEG and PNG files for each class. The files are in the order of their
 * names. Their paths and labels are kept in scratch files, and an image is decoded whenever it is read. */
#include <errno.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"
#include "data/files/folder.h"
#include "data/images/classes.h"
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
    string_list folder_names;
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

/* Every file is decoded once now, so that a damaged one cannot end the run later. Release 0.1 trusted a file
 * that ends as it should. `*fault` is NULL for a good image. */
static trainrt_status examine_image(const folder_scan *scan, const file_ends *ends, image_decoding *decoding,
                                    const char **fault, trainrt_error *error)
{
    const image_codec *codec = image_codec_find((text_span){ends->head, ends->count});
    if (!codec) {
        *fault = "they are neither JPEG nor PNG";
        return TRAINRT_OK;
    }
    text_span ending =
        span_from((text_span){ends->tail, ends->count}, size_max(ends->count - codec->ending.bytes, 0));
    bool is_trusted = scan->context->options->is_of_first_release && span_begins_with(ending, codec->ending);
    decoding->depth = is_trusted ? DECODE_HEADER : DECODE_CHECK;
    trainrt_status status = codec->decode(decoding, error);
    *fault = NULL;
    if (status == TRAINRT_INVALID) {
        *fault = decoding->is_too_large ? "they are beyond the limits of " IMAGE_LIMITS_TEXT
                                        : "they are damaged or cut off";
        return TRAINRT_OK;
    }
    return status;
}

/* Where images are neither resized nor cropped, the first gives the input its size. */
static trainrt_status check_size(dataset_report *report, const char *path, image_shape shape,
                                 trainrt_error *error)
{
    int64_t height = image_is_transposed(shape) ? shape.width : shape.height;
    int64_t width = image_is_transposed(shape) ? shape.height : shape.width;
    if (report->preprocessing.height == 0) {
        report->preprocessing.height = height;
        report->preprocessing.width = width;
        return preprocessing_apply_size(report, error);
    }
    return preprocessing_check_source(&report->preprocessing, path, height, width, error);
}

static trainrt_status add_file(folder_scan *scan, const char *path, trainrt_error *error)
{
    struct stat status;
    file_ends ends = {0};
    const char *fault = "they cannot be read";
    errno = 0;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
    int cause = file ? read_ends(file, &ends) : errno;
    image_decoding decoding = {.file = file};
    if (file) {
        trainrt_status examined =
            cause == 0 ? examine_image(scan, &ends, &decoding, &fault, error) : TRAINRT_OK;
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
    TRY(check_size(scan->context->report, path, decoding.shape, error));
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
    bool is_image = path_has_extension(path, ".jpg") || path_has_extension(path, ".jpeg") ||
                    path_has_extension(path, ".png");
    if (is_image && path_is_file(path)) {
        notice_skipped(scan->context->report, "they lie beside the folders of the classes", path, 0);
    }
    /* macOS puts this folder into archives. */
    if (!path_is_folder(path) || text_equal(name, "__MACOSX")) {
        return TRAINRT_OK;
    }
    if (scan->folder_names.count == LARGEST_CLASS_FOLDER_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "%s is beyond the limit of %d classes", path,
                    LARGEST_CLASS_FOLDER_COUNT);
    }
    return string_list_add(&scan->folder_names, name, error);
}

static trainrt_status visit_classes(folder_scan *scan, const data_origin *origin, trainrt_error *error)
{
    int32_t *labels = NEW_ARRAY(int32_t, scan->folder_names.count);
    trainrt_status status = labels ? classes_label_folders(origin, &scan->folder_names, labels, error)
                                   : FAIL_OUT_OF_MEMORY(error);
    for (int32_t i = 0; i < scan->folder_names.count && status == TRAINRT_OK; i++) {
        scan->label = labels[i];
        status = visit_entry(path_join(origin->path, scan->folder_names.items[i]).text, scan, error);
    }
    memory_free(labels);
    return status;
}

static trainrt_status scan_classes(folder_scan *scan, const data_origin *origin, trainrt_error *error)
{
    const char *folder = origin->path;
    TRY(folder_visit(folder, note_class_folder, scan, error));
    TRY(visit_classes(scan, origin, error));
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
    preprocessing->largest_level = 1;
    if (preprocessing->height == 0 && preprocessing->sizing == SIZING_RESIZE) {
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
    if (context->report->preprocessing.sizing != SIZING_NONE || context->report->preprocessing.height > 0) {
        TRY(preprocessing_apply_size(context->report, error));
    }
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
    folder_scan scan = {.context = context, .files = files, .set = set};
    trainrt_status status = scan_classes(&scan, origin, error);
    string_list_clear(&scan.folder_names);
    return status;
}

const data_format class_folder_format = {DATA_IMAGES, class_folders_recognize, class_folders_open};
