/* A folder of IDX files, as MNIST and Fashion-MNIST come: images and labels to train on, and maybe to test
 * on.
 *
 * A file is two zero bytes, the element type, the rank, a big-endian 32-bit size for each axis, and the
 * elements. Pixels are normalised by the mean and the deviation of all training pixels. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/size.h"
#include "base/text.h"
#include "data/format.h"

#define UNSIGNED_BYTE_TYPE 0x08
#define WORD_BYTES 4
#define LARGEST_RANK 4

typedef struct {
    const char *name;
    int usual_rank; /* which the file's name holds */
    int largest_rank;
} idx_role;

/* By field. Images with a fourth axis have channels. */
static const idx_role roles[] = {{"images", 3, 4}, {"labels", 1, 1}};
static const char *const split_names[DATA_SPLIT_COUNT] = {"train", "t10k"};

typedef struct {
    data_source *source;
    int64_t header_bytes;
    int64_t dims[LARGEST_RANK]; /* 1 beyond the rank */
} idx_file;

typedef struct {
    idx_file files[DATA_SPLIT_COUNT][COUNT_OF(roles)];
    float pixel_values[UINT8_MAX + 1];
} idx_reader;

static bool find_file(const char *folder, data_split split, data_field field, char path[PATH_MAX])
{
    static const char *const separators[] = {"-", "."};
    static const char *const endings[] = {"", ".gz"};
    for (size_t ending = 0; ending < COUNT_OF(endings); ending++) {
        for (size_t separator = 0; separator < COUNT_OF(separators); separator++) {
            snprintf(path, PATH_MAX, "%s/%s-%s%sidx%d-ubyte%s", folder, split_names[split], roles[field].name,
                     separators[separator], roles[field].usual_rank, endings[ending]);
            /* Some archives unpack to a folder with one spelling beside the file with the other. */
            struct stat status;
            if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
                return true;
            }
        }
    }
    return false;
}

static bool has_split(const char *folder, data_split split)
{
    char path[PATH_MAX];
    return find_file(folder, split, DATA_INPUTS, path) || find_file(folder, split, DATA_TARGETS, path);
}

static bool idx_recognizes(const data_origin *origin)
{
    const char *folder = origin->options->path;
    return origin->is_folder && (has_split(folder, DATA_TRAINING) || has_split(folder, DATA_TEST));
}

static int64_t big_endian_word(const unsigned char *bytes)
{
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

static trainrt_status read_header(idx_file *file, const idx_role *role, trainrt_error *error)
{
    const data_source *source = file->source;
    unsigned char header[WORD_BYTES * (1 + LARGEST_RANK)] = {0};
    TRY(data_source_read(source, header, size_min(source->bytes, sizeof header), 0, error));
    int rank = header[3];
    if (source->bytes < WORD_BYTES || header[0] != 0 || header[1] != 0) {
        return FAIL(error, TRAINRT_INVALID, "%s does not begin as an IDX file does", source->path);
    }
    if (header[2] != UNSIGNED_BYTE_TYPE) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has the element type 0x%02x; only unsigned bytes (0x08) are read", source->path,
                    header[2]);
    }
    if (rank < role->usual_rank || rank > role->largest_rank) {
        return FAIL(error, TRAINRT_INVALID, "%s has rank %d, where %s have rank %d", source->path, rank,
                    role->name, role->usual_rank);
    }
    file->header_bytes = WORD_BYTES * (1 + rank);
    if (source->bytes < file->header_bytes) {
        return FAIL(error, TRAINRT_INVALID, "%s is cut off in its header", source->path);
    }
    for (int axis = 0; axis < LARGEST_RANK; axis++) {
        file->dims[axis] = axis < rank ? big_endian_word(header + WORD_BYTES * (1 + axis)) : 1;
    }
    return TRAINRT_OK;
}

static trainrt_status check_length(const idx_file *file, trainrt_error *error)
{
    const char *path = file->source->path;
    int64_t promised_bytes = 1;
    for (int axis = 0; axis < LARGEST_RANK; axis++) {
        if (!size_multiply(promised_bytes, file->dims[axis], &promised_bytes)) {
            return FAIL(error, TRAINRT_INVALID, "%s has a header with impossible sizes", path);
        }
    }
    int64_t bytes = file->source->bytes - file->header_bytes;
    if (bytes != promised_bytes) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s is %s: it has %" PRId64 " bytes of data and its header says %" PRId64, path,
                    bytes < promised_bytes ? "cut off" : "too long", bytes, promised_bytes);
    }
    return bytes > 0 ? TRAINRT_OK : FAIL(error, TRAINRT_INVALID, "%s holds no data", path);
}

static trainrt_status open_file(idx_reader *reader, const dataset_options *options, data_split split,
                                data_field field, trainrt_error *error)
{
    idx_file *file = &reader->files[split][field];
    char path[PATH_MAX];
    if (!find_file(options->path, split, field, path)) {
        return FAIL(error, TRAINRT_INVALID, "the folder %s lacks %s-%s-idx%d-ubyte", options->path,
                    split_names[split], roles[field].name, roles[field].usual_rank);
    }
    TRY(data_source_create(path, options->scratch_folder, &file->source, error));
    TRY(read_header(file, &roles[field], error));
    return check_length(file, error);
}

static trainrt_status open_split(idx_reader *reader, const dataset_options *options, data_split split,
                                 dataset_report *report, trainrt_error *error)
{
    TRY(open_file(reader, options, split, DATA_TARGETS, error));
    TRY(open_file(reader, options, split, DATA_INPUTS, error));
    const idx_file *images = &reader->files[split][DATA_INPUTS];
    const idx_file *labels = &reader->files[split][DATA_TARGETS];
    const idx_file *training = &reader->files[DATA_TRAINING][DATA_INPUTS];
    if (images->dims[0] != labels->dims[0]) {
        return FAIL(error, TRAINRT_INVALID, "%s has %" PRId64 " images, but %s has %" PRId64 " labels",
                    images->source->path, images->dims[0], labels->source->path, labels->dims[0]);
    }
    if (memcmp(images->dims + 1, training->dims + 1, (LARGEST_RANK - 1) * sizeof(int64_t)) != 0) {
        return FAIL(error, TRAINRT_INVALID, "the images in %s differ in size from those in %s",
                    images->source->path, training->source->path);
    }
    byte_histogram histogram;
    TRY(data_source_histogram(labels->source, labels->header_bytes, &histogram, error));
    report->layout.classes = size_max(report->layout.classes, histogram.largest + 1);
    report->samples[split] = images->dims[0];
    return TRAINRT_OK;
}

static trainrt_status measure_pixels(idx_reader *reader, trainrt_error *error)
{
    const idx_file *images = &reader->files[DATA_TRAINING][DATA_INPUTS];
    byte_histogram histogram;
    TRY(data_source_histogram(images->source, images->header_bytes, &histogram, error));
    double pixels = (double)(images->source->bytes - images->header_bytes);
    double mean = 0;
    double variance = 0;
    for (int level = 0; level <= UINT8_MAX; level++) {
        mean += level * ((double)histogram.counts[level] / pixels);
    }
    for (int level = 0; level <= UINT8_MAX; level++) {
        variance += (level - mean) * (level - mean) * ((double)histogram.counts[level] / pixels);
    }
    double deviation = variance > 0 ? sqrt(variance) : 1;
    for (int level = 0; level <= UINT8_MAX; level++) {
        reader->pixel_values[level] = (float)((level - mean) / deviation);
    }
    return TRAINRT_OK;
}

static trainrt_status idx_open(void *state, const data_origin *origin, dataset_report *report,
                               trainrt_error *error)
{
    idx_reader *reader = state;
    sample_layout *layout = &report->layout;
    layout->classes = 0;
    TRY(open_split(reader, origin->options, DATA_TRAINING, report, error));
    if (has_split(origin->options->path, DATA_TEST)) {
        TRY(open_split(reader, origin->options, DATA_TEST, report, error));
    }
    const int64_t *dims = reader->files[DATA_TRAINING][DATA_INPUTS].dims;
    layout->height = dims[1];
    layout->width = dims[2];
    layout->channels = dims[3];
    text_append(report->description, sizeof report->description,
                "%" PRId64 " training and %" PRId64 " test images in %" PRId64 " classes",
                report->samples[DATA_TRAINING], report->samples[DATA_TEST], layout->classes);
    return measure_pixels(reader, error);
}

static trainrt_status idx_read(const void *state, sample_part part, void *elements, trainrt_error *error)
{
    const idx_reader *reader = state;
    const idx_file *file = &reader->files[part.split][part.field];
    int64_t sample_bytes = file->dims[1] * file->dims[2] * file->dims[3];
    int64_t offset = file->header_bytes + part.sample * sample_bytes + part.first;
    if (part.field == DATA_TARGETS) {
        return data_source_read_widened(file->source, elements, part.count, offset, error);
    }
    float *pixels = elements;
    unsigned char levels[DATA_CHUNK_BYTES];
    for (int64_t done = 0; done < part.count; done += DATA_CHUNK_BYTES) {
        int64_t count = size_min(part.count - done, DATA_CHUNK_BYTES);
        TRY(data_source_read(file->source, levels, count, offset + done, error));
        for (int64_t i = 0; i < count; i++) {
            pixels[done + i] = reader->pixel_values[levels[i]];
        }
    }
    return TRAINRT_OK;
}

static void idx_close(void *state)
{
    idx_reader *reader = state;
    for (int split = 0; split < DATA_SPLIT_COUNT; split++) {
        data_source_destroy(reader->files[split][DATA_INPUTS].source);
        data_source_destroy(reader->files[split][DATA_TARGETS].source);
    }
}

const data_format idx_format = {
    .kind = DATA_IMAGES,
    .reader_bytes = sizeof(idx_reader),
    .recognizes = idx_recognizes,
    .open = idx_open,
    .read = idx_read,
    .close = idx_close,
};
