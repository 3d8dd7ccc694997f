/* Finds the splits in a folder and the format of a file, and explains what is not understood. */
#include "data/origin.h"

#include <stdio.h>

#include "base/size.h"
#include "base/text.h"
#include "data/folder.h"
#include "data/unicode.h"
#include "data/utf16.h"

/* The first that recognizes the data reads it. */
static const data_format *const formats[] = {&idx_format,         &cifar_format,      &npy_image_format,
                                             &record_format,      &plain_text_format, &token_file_format,
                                             &class_folder_format};

static const char *const split_names[DATA_SPLIT_COUNT][5] = {{"train", "training"},
                                                             {"validation", "val", "valid", "test"}};

/* Binary files that might otherwise pass for tokens. */
static const struct {
    text_span magic;
    const char *explanation;
} foreign_formats[] = {
    {{"PAR1", 4}, "is a Parquet file; export it as JSON Lines"},
    {{"ARROW1", 6}, "is an Arrow file; export it as JSON Lines"},
    {{"\xff\xff\xff\xff", 4}, "is an Arrow file; export it as JSON Lines"},
    {{"PK\3\4", 4}, "is a zip archive, as .npz and .xlsx files are too; unpack it"},
    {{"\x28\xb5\x2f\xfd", 4}, "is compressed with zstd; unpack it, or use gzip"},
    {{"\xfd\x37zXZ", 5}, "is compressed with xz; unpack it, or use gzip"},
    {{"BZh91AY", 7}, "is compressed with bzip2; unpack it, or use gzip"},
    {{"%PDF-", 5}, "is a PDF file; extract its text"},
    {{"\x89PNG", 4}, "is one image; name a folder that has a folder of images for each class"},
    {{"\xff\xd8\xff", 3}, "is one image; name a folder that has a folder of images for each class"},
    {{"\0\0\x08\x03", 4}, "is an IDX file; for those, name their folder"},
    {{"\0\0\x08\x01", 4}, "is an IDX file; for those, name their folder"},
    {{"\xff\xfe\0\0", 4}, "is UTF-32 text; save it as UTF-8"},
    {{"version https://git-lfs", 23}, "is a Git LFS pointer; fetch the file with `git lfs pull`"},
};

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

/* "train" is also a vehicle. Beside the folders of other classes it is a split only if it has classes itself.
 */
static bool is_split_folder(const char *parent, const char *path)
{
    return path_is_folder(path) && (folder_visit(path, refuse_class_folder, NULL, NULL) == TRAINRT_INVALID ||
                                    folder_visit(parent, refuse_class_folder, NULL, NULL) == TRAINRT_OK);
}

static bool find_split(const char *folder, data_kind kind, data_split split, path_text *path)
{
    static const char *const endings[] = {".jsonl",  ".jsonl.gz", ".json", ".json.gz", ".bin",
                                          ".bin.gz", ".npy",      ".txt",  ".txt.gz"};
    for (const char *const *name = split_names[split]; *name; name++) {
        for (size_t i = 0; i < COUNT_OF(endings) && kind == DATA_TOKENS; i++) {
            char file_name[32];
            snprintf(file_name, sizeof file_name, "%s%s", *name, endings[i]);
            if (folder_has_file(folder, file_name, path)) {
                return true;
            }
        }
        if (kind == DATA_IMAGES && !folder_has_file(folder, *name, path) &&
            is_split_folder(folder, path->text)) {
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

bool origin_has_split(data_context *context, const char *path, data_split split)
{
    path_text found;
    if (text_equal(path, DATASET_SYNTHETIC) || !path_is_folder(path)) {
        return false;
    }
    const data_format *format =
        find_format(&(data_origin){.context = context, .path = path, .split = split, .is_folder = true});
    return (format && format != &class_folder_format) ||
           find_split(path, context->options->layout.kind, split, &found);
}

static trainrt_status read_head(data_origin *origin, char head[DATA_HEAD_BYTES], trainrt_error *error)
{
    origin->head = (text_span){head, size_min(origin->file->bytes, DATA_HEAD_BYTES)};
    return data_source_read(origin->file, head, origin->head.bytes, 0, error);
}

static trainrt_status convert_utf16(data_origin *origin, trainrt_error *error)
{
    data_source *copy;
    TRY(data_source_create_scratch(origin->path, origin->context->options->scratch_folder, &copy, error));
    trainrt_status status = utf16_convert(origin->file, copy, error);
    data_source_destroy(origin->file);
    origin->file = copy;
    return status;
}

/* Tokens without a header may by chance have no zero byte, so a file named .bin must do more to be text. */
static bool looks_like_text(const data_origin *origin)
{
    text_span head = origin->head;
    bool is_named_binary = path_has_extension(origin->path, ".bin");
    for (int64_t i = 0; i < head.bytes; i++) {
        unsigned char byte = (unsigned char)head.start[i];
        if (byte == 0 || (is_named_binary && byte < ' ' && !unicode_is_space(byte))) {
            return false;
        }
    }
    return !is_named_binary || utf8_valid_bytes(head) >= size_min(head.bytes, DATA_HEAD_BYTES - 3);
}

static trainrt_status examine_file(data_origin *origin, char head[DATA_HEAD_BYTES], trainrt_error *error)
{
    TRY(data_source_create(origin->path, origin->context->options->scratch_folder, &origin->file, error));
    TRY(read_head(origin, head, error));
    for (size_t i = 0; i < COUNT_OF(foreign_formats); i++) {
        if (span_begins_with(origin->head, foreign_formats[i].magic)) {
            return FAIL(error, TRAINRT_INVALID, "%s %s", origin->path, foreign_formats[i].explanation);
        }
    }
    if (utf16_is_marked((const unsigned char *)head, origin->head.bytes)) {
        TRY(convert_utf16(origin, error));
        TRY(read_head(origin, head, error));
    }
    origin->is_text = looks_like_text(origin);
    return TRAINRT_OK;
}

static const char *kind_name(data_kind kind)
{
    return kind == DATA_TOKENS ? "text" : "images";
}

static trainrt_status open_origin(data_origin *origin, sample_set *set, trainrt_error *error)
{
    const data_format *format = find_format(origin);
    data_kind kind = origin->context->options->layout.kind;
    if (origin->is_folder && kind == DATA_TOKENS && (!format || format == &class_folder_format)) {
        return FAIL(error, TRAINRT_INVALID,
                    "the folder %s has no train.jsonl, train.txt or train.bin; name the file of text itself",
                    origin->path);
    }
    if (!format || (format == &token_file_format && kind == DATA_IMAGES)) {
        return FAIL(error, TRAINRT_INVALID, "%s is in no format that is known for %s", origin->path,
                    kind_name(kind));
    }
    if (format->kind != kind) {
        return FAIL(error, TRAINRT_INVALID, "%s holds %s, but the model reads %s", origin->path,
                    kind_name(format->kind), kind_name(kind));
    }
    return format->open(origin, set, error);
}

trainrt_status origin_open(data_context *context, const char *path, data_split split, bool is_for_testing,
                           sample_set *set, trainrt_error *error)
{
    data_origin origin = {.context = context, .path = path, .is_for_testing = is_for_testing};
    if (text_equal(path, DATASET_SYNTHETIC)) {
        return synthetic_format.open(&origin, set, error);
    }
    origin.split = origin_has_split(context, path, split) ? split : DATA_TRAINING;
    path_text split_path;
    if (find_split(path, context->options->layout.kind, origin.split, &split_path)) {
        origin.path = split_path.text;
        origin.split = DATA_TRAINING;
    }
    char head[DATA_HEAD_BYTES];
    origin.is_folder = path_is_folder(origin.path);
    trainrt_status status = origin.is_folder ? TRAINRT_OK : examine_file(&origin, head, error);
    if (status == TRAINRT_OK) {
        status = open_origin(&origin, set, error);
    }
    data_source_destroy(origin.file);
    return status;
}
