/* Images in one .npy file and their labels in another, such as images.npy and labels.npy, or x_train.npy and
 * y_train.npy. The path is their folder, or the file of images. */
#include <stdio.h>

#include "data/files/folder.h"
#include "data/images/arrays.h"

/* With channels first, their axis is at most this long. */
#define LARGEST_CHANNEL_COUNT 4

static const char *const image_words[] = {"images", "inputs", "data", "x", "X"};
static const char *const label_words[] = {"labels", "masks", "targets", "y", "Y"};
static const char *const split_words[DATA_SPLIT_COUNT][5] = {{"train", ""},
                                                             {"validation", "val", "valid", "test"}};

static bool find_images(const data_origin *origin, path_text *path)
{
    for (const char *const *split = split_words[origin->split]; *split; split++) {
        const char *joint = **split ? "_" : "";
        for (size_t word = 0; word < COUNT_OF(image_words); word++) {
            char names[2][64];
            snprintf(names[0], sizeof names[0], "%s%s%s.npy", image_words[word], joint, *split);
            snprintf(names[1], sizeof names[1], "%s%s%s.npy", *split, joint, image_words[word]);
            if (folder_has_file(origin->path, names[0], path) ||
                folder_has_file(origin->path, names[1], path)) {
                return true;
            }
        }
    }
    return false;
}

/* The labels' name is that of the images, with another word. */
static bool find_labels(const char *images_path, path_text *path)
{
    const char *name = path_base_name(images_path);
    path_text folder = path_parent(images_path);
    for (size_t word = 0; word < COUNT_OF(image_words); word++) {
        for (const char *found = strstr(name, image_words[word]); found;
             found = strstr(found + 1, image_words[word])) {
            for (size_t label = 0; label < COUNT_OF(label_words); label++) {
                char other[PATH_MAX];
                snprintf(other, sizeof other, "%.*s%s%s", (int)(found - name), name, label_words[label],
                         found + strlen(image_words[word]));
                if (folder_has_file(folder.text, other, path)) {
                    return true;
                }
            }
        }
    }
    return false;
}

static bool npy_pair_recognizes(const data_origin *origin)
{
    path_text path;
    if (origin->is_folder) {
        return find_images(origin, &path);
    }
    return origin->context->options->layout.kind == DATA_IMAGES && npy_is_marked(origin->head);
}

static void rotate_left(int64_t values[3])
{
    int64_t first = values[0];
    values[0] = values[1];
    values[1] = values[2];
    values[2] = first;
}

/* Brings the axes to rows, columns and channels. A flat vector is one column. */
static trainrt_status order_axes(data_array *images, trainrt_error *error)
{
    if (images->rank < 2) {
        return FAIL(error, TRAINRT_INVALID, "%s has one axis, so it does not hold images",
                    images->source->path);
    }
    if (images->rank == 4 && images->dims[1] <= LARGEST_CHANNEL_COUNT &&
        images->dims[3] > LARGEST_CHANNEL_COUNT) {
        rotate_left(images->dims + 1);
        rotate_left(images->strides + 1);
    }
    return TRAINRT_OK;
}

static trainrt_status npy_pair_open(data_origin *origin, sample_set *set, trainrt_error *error)
{
    const char *scratch_folder = origin->context->options->scratch_folder;
    path_text path;
    image_arrays *arrays;
    TRY(image_arrays_create(set, &arrays, error));
    if (origin->file) {
        arrays->images.source = origin->file;
        origin->file = NULL;
    } else {
        find_images(origin, &path);
        TRY(data_source_create(path.text, scratch_folder, &arrays->images.source, error));
    }
    TRY(npy_read_header(&arrays->images, error));
    TRY(order_axes(&arrays->images, error));
    if (!find_labels(arrays->images.source->path, &path)) {
        return FAIL(
            error, TRAINRT_INVALID,
            "%s has no labels beside it; name the two files as images.npy and labels.npy, or x_train.npy "
            "and y_train.npy",
            arrays->images.source->path);
    }
    TRY(data_source_create(path.text, scratch_folder, &arrays->labels.source, error));
    TRY(npy_read_header(&arrays->labels, error));
    return image_arrays_finish(arrays, origin->context, set, error);
}

const data_format npy_image_format = {DATA_IMAGES, npy_pair_recognizes, npy_pair_open};
