/* Writes and opens the sample data sets. */
#include "tests/data/samples.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define LARGEST_IMAGE_COUNT 256

unsigned char sample_pixel(int index, int pixel)
{
    if (pixel == SAMPLE_PIXELS - 1) {
        return (unsigned char)index;
    }
    return pixel / SAMPLE_WIDTH == index % SAMPLE_CLASSES ? 255 : 0;
}

void write_idx_file(const char *folder, const char *name, int rank, const uint32_t *dims, const void *data,
                    size_t bytes)
{
    unsigned char content[32 + LARGEST_IMAGE_COUNT * SAMPLE_PIXELS] = {0, 0, 0x08, (unsigned char)rank};
    size_t length = 4;
    for (int axis = 0; axis < rank; axis++) {
        for (int shift = 24; shift >= 0; shift -= 8) {
            content[length++] = (unsigned char)(dims[axis] >> shift);
        }
    }
    require(length + bytes <= sizeof content, "the sample is too large");
    memcpy(content + length, data, bytes);
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    mkdir(scratch_path(folder).text, 0700);
    scratch_file(path, content, length + bytes);
}

static void write_split(const char *folder, const char *split, int count, idx_sample sample)
{
    unsigned char pixels[LARGEST_IMAGE_COUNT * SAMPLE_PIXELS];
    unsigned char labels[LARGEST_IMAGE_COUNT];
    require(count <= LARGEST_IMAGE_COUNT, "too many images");
    for (int index = 0; index < count; index++) {
        labels[index] = (unsigned char)(index % SAMPLE_CLASSES);
        for (int pixel = 0; pixel < SAMPLE_PIXELS; pixel++) {
            pixels[index * SAMPLE_PIXELS + pixel] = sample_pixel(index, pixel);
        }
    }
    const char *separator = sample.separator ? sample.separator : "-";
    const char *ending = sample.ending ? sample.ending : "";
    const uint32_t dims[] = {(uint32_t)count, SAMPLE_HEIGHT, SAMPLE_WIDTH};
    char name[64];
    snprintf(name, sizeof name, "%s-images%sidx3-ubyte%s", split, separator, ending);
    write_idx_file(folder, name, 3, dims, pixels, (size_t)count * SAMPLE_HEIGHT * SAMPLE_WIDTH);
    snprintf(name, sizeof name, "%s-labels%sidx1-ubyte%s", split, separator, ending);
    write_idx_file(folder, name, 1, dims, labels, (size_t)count);
}

test_path write_idx_folder(const char *folder, idx_sample sample)
{
    write_split(folder, "train", sample.training_images, sample);
    if (sample.test_images > 0) {
        write_split(folder, "t10k", sample.test_images, sample);
    }
    return scratch_path(folder);
}

dataset_options options_for_text(const char *path, int64_t sequence)
{
    return (dataset_options){.path = path,
                             .layout = {.kind = DATA_TOKENS, .sequence = sequence, .vocabulary = 256}};
}

dataset_options options_for_images(const char *path)
{
    return (dataset_options){
        .path = path,
        .layout = {.kind = DATA_IMAGES, .height = 5, .width = 5, .channels = 3, .classes = 1000}};
}

dataset *open_data(dataset_options options)
{
    dataset *data;
    assert_ok(dataset_create(&options, &data, &error));
    return data;
}

void assert_refused(dataset_options options, const char *words)
{
    dataset *data;
    assert_fails(dataset_create(&options, &data, &error), TRAINRT_INVALID, words);
    assert_null(data);
}

void read_batch(const dataset *data, data_batch batch, data_field field, void *elements)
{
    assert_ok(dataset_read(data, batch, field, 0, batch.size * dataset_element_count(data, field), elements,
                           &error));
}
