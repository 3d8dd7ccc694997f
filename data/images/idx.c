/* A folder of IDX files, as MNIST and Fashion-MNIST come: images and labels to train on, and maybe a second
 * pair to test on. A file is two zero bytes, the element type, the rank, a big-endian 32-bit size for each
 * axis, and then the elements. */
#include <stdio.h>

#include "data/files/folder.h"
#include "data/images/arrays.h"

#define UNSIGNED_BYTE_TYPE 0x08
#define WORD_BYTES 4

typedef struct {
    const char *name;
    int usual_rank; /* which the file's name holds */
    int largest_rank;
} idx_role;

/* By field. Images with a fourth axis have channels. */
static const idx_role roles[] = {{"images", 3, 4}, {"labels", 1, 1}};
static const char *const split_names[DATA_SPLIT_COUNT] = {"train", "t10k"};

/* Some archives unpack to a folder with one spelling beside the file with the other. */
static bool find_file(const data_origin *origin, data_field field, path_text *path)
{
    static const char *const separators[] = {"-", "."};
    static const char *const endings[] = {"", ".gz"};
    for (size_t ending = 0; ending < COUNT_OF(endings); ending++) {
        for (size_t separator = 0; separator < COUNT_OF(separators); separator++) {
            char name[64];
            snprintf(name, sizeof name, "%s-%s%sidx%d-ubyte%s", split_names[origin->split], roles[field].name,
                     separators[separator], roles[field].usual_rank, endings[ending]);
            if (folder_has_file(origin->path, name, path)) {
                return true;
            }
        }
    }
    return false;
}

static bool idx_recognizes(const data_origin *origin)
{
    path_text path;
    return origin->is_folder &&
           (find_file(origin, DATA_INPUTS, &path) || find_file(origin, DATA_TARGETS, &path));
}

static int64_t big_endian_word(const unsigned char *bytes)
{
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

static trainrt_status read_header(data_array *array, const idx_role *role, trainrt_error *error)
{
    const data_source *source = array->source;
    unsigned char header[WORD_BYTES * (1 + ARRAY_LARGEST_RANK)] = {0};
    TRY(data_source_read(source, header, size_min(source->bytes, sizeof header), 0, error));
    array->rank = header[3];
    if (source->bytes < WORD_BYTES || header[0] != 0 || header[1] != 0) {
        return FAIL(error, TRAINRT_INVALID, "%s does not begin as an IDX file does", source->path);
    }
    if (header[2] != UNSIGNED_BYTE_TYPE) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has the element type 0x%02x; only unsigned bytes (0x08) are read", source->path,
                    header[2]);
    }
    if (array->rank < role->usual_rank || array->rank > role->largest_rank) {
        return FAIL(error, TRAINRT_INVALID, "%s has rank %d, where %s have rank %d", source->path,
                    array->rank, role->name, role->usual_rank);
    }
    array->type.bytes = 1;
    array->offset = WORD_BYTES * (1 + array->rank);
    if (source->bytes < array->offset) {
        return FAIL(error, TRAINRT_INVALID, "%s is cut off in its header", source->path);
    }
    for (int axis = 0; axis < array->rank; axis++) {
        array->dims[axis] = big_endian_word(header + WORD_BYTES * (1 + axis));
    }
    return array_lay_out(array, false, error);
}

static trainrt_status open_file(const data_origin *origin, data_field field, data_array *array,
                                trainrt_error *error)
{
    path_text path;
    if (!find_file(origin, field, &path)) {
        return FAIL(error, TRAINRT_INVALID, "the folder %s lacks %s-%s-idx%d-ubyte", origin->path,
                    split_names[origin->split], roles[field].name, roles[field].usual_rank);
    }
    TRY(data_source_create(path.text, origin->context->options->scratch_folder, &array->source, error));
    return read_header(array, &roles[field], error);
}

static trainrt_status idx_open(data_origin *origin, sample_set *set, trainrt_error *error)
{
    image_arrays *arrays;
    TRY(image_arrays_create(set, &arrays, error));
    TRY(open_file(origin, DATA_TARGETS, &arrays->labels, error));
    TRY(open_file(origin, DATA_INPUTS, &arrays->images, error));
    return image_arrays_finish(arrays, origin->context, set, error);
}

const data_format idx_format = {DATA_IMAGES, idx_recognizes, idx_open};
