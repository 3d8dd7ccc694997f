/* The binary version of CIFAR, as a folder or as one file. There is no header. A record is the label, which
 * in CIFAR-100 follows a coarser one, and then 32 by 32 levels of red, of green and of blue. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text_reader.h"
#include "data/files/folder.h"
#include "data/images/arrays.h"
#include "data/images/classes.h"

#define SIDE 32
#define IMAGE_BYTES (SIDE * SIDE * DATA_COLOUR_CHANNELS)
#define LARGEST_FILE_COUNT 5

typedef struct {
    int label_bytes;
    int classes;
    const char *class_names;
    const char *files[DATA_SPLIT_COUNT][LARGEST_FILE_COUNT];
} cifar_kind;

static const cifar_kind kinds[] = {
    {1,
     10,
     "batches.meta.txt",
     {{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin", "data_batch_5.bin"},
      {"test_batch.bin"}}},
    {2, 100, "fine_label_names.txt", {{"train.bin"}, {"test.bin"}}},
};

static bool find_file(const data_origin *origin, const cifar_kind *kind, int index, path_text *path)
{
    const char *name = kind->files[origin->split][index];
    char packed_name[32];
    return name && (folder_has_file(origin->path, name, path) ||
                    (snprintf(packed_name, sizeof packed_name, "%s.gz", name) > 0 &&
                     folder_has_file(origin->path, packed_name, path)));
}

static const cifar_kind *find_kind(const data_origin *origin)
{
    for (const cifar_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        path_text path;
        for (int index = 0; index < LARGEST_FILE_COUNT && origin->is_folder; index++) {
            if (find_file(origin, kind, index, &path)) {
                return kind;
            }
        }
        if (origin->file && !origin->is_text && !npy_is_marked(origin->head) &&
            origin->file->bytes % (kind->label_bytes + IMAGE_BYTES) == 0) {
            return kind;
        }
    }
    return NULL;
}

/* nanoGPT's tokens are a train.bin too, and have no header either. */
static bool cifar_recognizes(const data_origin *origin)
{
    return origin->context->options->layout.kind == DATA_IMAGES && find_kind(origin);
}

static trainrt_status append_records(image_arrays *arrays, const cifar_kind *kind, data_source *file,
                                     trainrt_error *error)
{
    int64_t record_bytes = kind->label_bytes + IMAGE_BYTES;
    if (file->bytes == 0 || file->bytes % record_bytes != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s is cut off, or is not CIFAR-%d: its %" PRId64
                    " bytes are not whole records of %" PRId64,
                    file->path, kind->classes, file->bytes, record_bytes);
    }
    int64_t count = file->bytes / record_bytes;
    for (int64_t record = 0; record < count; record++) {
        unsigned char label;
        TRY(data_source_read(file, &label, 1, record * record_bytes + kind->label_bytes - 1, error));
        if (label >= kind->classes) {
            return FAIL(error, TRAINRT_INVALID,
                        "%s: record %" PRId64 " has the label %d, which CIFAR-%d has not", file->path,
                        record + 1, label, kind->classes);
        }
        TRY(data_source_append(arrays->labels.source, &label, 1, error));
    }
    data_array planes = {.source = file,
                         .offset = kind->label_bytes,
                         .type.bytes = 1,
                         .dims = {count, SIDE, SIDE, DATA_COLOUR_CHANNELS},
                         .strides = {record_bytes, SIDE, 1, SIDE * SIDE}};
    arrays->images.dims[0] += count;
    arrays->labels.dims[0] += count;
    return array_append_packed(&planes, arrays->images.source, error);
}

static trainrt_status append_folder(const data_origin *origin, image_arrays *arrays, const cifar_kind *kind,
                                    trainrt_error *error)
{
    for (int index = 0; index < LARGEST_FILE_COUNT; index++) {
        path_text path;
        if (find_file(origin, kind, index, &path)) {
            data_source *file;
            TRY(data_source_create(path.text, origin->context->options->scratch_folder, &file, error));
            trainrt_status status = append_records(arrays, kind, file, error);
            data_source_destroy(file);
            TRY(status);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_class_names(const data_origin *origin, const cifar_kind *kind,
                                       trainrt_error *error)
{
    path_text path;
    if (!folder_has_file(origin->path, kind->class_names, &path)) {
        return TRAINRT_OK;
    }
    byte_list text = {0};
    trainrt_status status = text_read_file(path.text, DATA_CHUNK_BYTES, &text, error);
    char *rest;
    string_list names = {0};
    for (char *name = status == TRAINRT_OK ? strtok_r(text.items, "\r\n", &rest) : NULL;
         name && status == TRAINRT_OK; name = strtok_r(NULL, "\r\n", &rest)) {
        status = string_list_add(&names, name, error);
    }
    status = status == TRAINRT_OK ? classes_take_names(origin, &names, error) : status;
    string_list_clear(&names);
    memory_free(text.items);
    return status;
}

static trainrt_status cifar_open(data_origin *origin, sample_set *set, trainrt_error *error)
{
    const cifar_kind *kind = find_kind(origin);
    if (!kind) {
        return FAIL(error, TRAINRT_INVALID, "the CIFAR files have vanished from %s", origin->path);
    }
    const char *scratch_folder = origin->context->options->scratch_folder;
    image_arrays *arrays;
    TRY(image_arrays_create(set, &arrays, error));
    arrays->images = (data_array){.type.bytes = 1, .rank = 4, .dims = {0, SIDE, SIDE, DATA_COLOUR_CHANNELS}};
    arrays->labels = (data_array){.type.bytes = 1, .rank = 1};
    TRY(data_source_create_scratch(origin->path, scratch_folder, &arrays->images.source, error));
    TRY(data_source_create_scratch(origin->path, scratch_folder, &arrays->labels.source, error));
    TRY(origin->file ? append_records(arrays, kind, origin->file, error)
                     : append_folder(origin, arrays, kind, error));
    TRY(data_source_flush(arrays->labels.source, error));
    TRY(array_lay_out(&arrays->images, false, error));
    TRY(array_lay_out(&arrays->labels, false, error));
    TRY(read_class_names(origin, kind, error));
    return image_arrays_finish(arrays, origin->context, set, error);
}

const data_format cifar_format = {DATA_IMAGES, cifar_recognizes, cifar_open};
