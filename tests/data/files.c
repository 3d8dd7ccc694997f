/* Writes the sample files, the images through libpng and libjpeg. */
#include "tests/data/files.h"

#include <png.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <jpeglib.h>

#include "base/text.h"

#define LARGEST_FILE_BYTES 16384

test_path make_folders(const char *name)
{
    test_path path = scratch_path(name);
    for (char *slash = strchr(path.text + strlen(scratch_path("").text), '/'); slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path.text, 0700);
        *slash = '/';
    }
    return path;
}

test_path scratch_json(const char *name, const char *text)
{
    char json[LARGEST_FILE_BYTES] = "";
    text_append(json, sizeof json, "%s", text);
    for (char *quote = strchr(json, '`'); quote; quote = strchr(quote, '`')) {
        *quote = '"';
    }
    make_folders(name);
    return scratch_text(name, json);
}

byte_list read_whole_file(const char *path)
{
    byte_list content = {0};
    FILE *file = fopen(path, "rbe");
    require(file, "cannot read %s", path);
    char piece[LARGEST_FILE_BYTES];
    for (size_t bytes = sizeof piece; bytes == sizeof piece;) {
        bytes = fread(piece, 1, sizeof piece, file);
        assert_ok(byte_list_append(&content, (text_span){piece, (int64_t)bytes}, &error));
    }
    fclose(file);
    return content;
}

test_path write_tokenizer(const char *folder, tokenizer_sample sample)
{
    static const char *const others[] = {"\\u0120",  "\\u010a", "ab",      "\\u0120ab",
                                         "\\u0120c", "abc",     "\\u00c3", "\\u00a9"};
    static const char *const added[] = {
        "<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>"};
    char json[LARGEST_FILE_BYTES] = "{`pre_tokenizer`: {`type`: `ByteLevel`},\n`added_tokens`: [";
    for (int i = 0; i < (int)COUNT_OF(added); i++) {
        text_append(json, sizeof json, "%s{`id`: %d, `content`: `%s`}", i ? ", " : "", BOS + i, added[i]);
    }
    /* The merges come first, as they do when the keys are sorted. */
    text_append(json, sizeof json, "],%s\n`model`: {%s`merges`: [%s],\n`vocab`: {",
                sample.fields ? sample.fields : "", sample.model_fields ? sample.model_fields : "",
                sample.merges ? sample.merges : "`a b`, `\\u0120 ab`, `\\u0120 c`");
    for (int token = 0; token < BOS; token++) {
        const char letter[] = {(char)('a' + token), '\0'};
        text_append(json, sizeof json, "%s`%s`: %d", token ? ", " : "",
                    token < SPACE ? letter : others[token - SPACE], token);
    }
    text_append(json, sizeof json, "}}}");
    char name[128];
    snprintf(name, sizeof name, "%s/tokenizer.json", folder);
    scratch_json(name, json);
    snprintf(name, sizeof name, "%s/tokenizer_config.json", folder);
    scratch_json(name,
                 sample.config ? sample.config : "{`bos_token`: `<s>`, `eos_token`: {`content`: `</s>`}}");
    return scratch_path(folder);
}

dataset_options options_for_tokenizer(const char *path, const char *folder, int64_t sequence)
{
    dataset_options options = options_for_text(path, sequence);
    options.tokenizer_folder = folder;
    options.longest_sequence = 100;
    options.is_all_test = true;
    return options;
}

test_path write_npy(const char *name, int version, const char *fields, const void *data, size_t bytes)
{
    enum { HEADER_BYTES = 128 };
    char content[LARGEST_FILE_BYTES] = "\x93NUMPY";
    int start = version == 1 ? 10 : 12;
    content[6] = (char)version;
    content[8] = (char)(HEADER_BYTES - start);
    snprintf(content + start, (size_t)(HEADER_BYTES + 1 - start), "{%-*s}\n", HEADER_BYTES - start - 3,
             fields);
    require(HEADER_BYTES + bytes <= sizeof content, "the array is too large");
    memcpy(content + HEADER_BYTES, data, bytes);
    make_folders(name);
    return scratch_file(name, content, HEADER_BYTES + bytes);
}

static void write_png(FILE *file, image_sample sample)
{
    static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGBA};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)sample.width, (png_uint_32)sample.height,
                 sample.has_16_bits ? 16 : 8, types[sample.channels - 1], sample.is_interlaced, 0, 0);
    png_write_info(png, info);
    int repeats = sample.has_16_bits ? 2 : 1;
    int count = sample.width * sample.channels;
    for (int index = 0, end = png_set_interlace_handling(png) * sample.height; index < end; index++) {
        unsigned char row[LARGEST_FILE_BYTES];
        for (int i = 0; i < count * repeats; i++) {
            row[i] = sample.levels[index % sample.height * count + i / repeats];
        }
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
}

static void write_jpeg(FILE *file, image_sample sample)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_height = (JDIMENSION)sample.height;
    jpeg.image_width = (JDIMENSION)sample.width;
    jpeg.input_components = sample.channels;
    jpeg.in_color_space = sample.channels == 1 ? JCS_GRAYSCALE : sample.channels == 3 ? JCS_RGB : JCS_CMYK;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 100, TRUE);
    if (sample.is_interlaced) {
        jpeg_simple_progression(&jpeg);
    }
    jpeg_start_compress(&jpeg, TRUE);
    unsigned char exif[] = "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0?\0\0\0";
    exif[24] = (unsigned char)sample.orientation;
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
    for (int index = 0; index < sample.height; index++) {
        JSAMPROW row = (JSAMPROW)sample.levels + index * sample.width * sample.channels;
        jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
}

test_path write_image(const char *name, image_sample sample)
{
    test_path path = make_folders(name);
    FILE *file = fopen(path.text, "wbe");
    require(file, "cannot write %s", path.text);
    (sample.is_jpeg ? write_jpeg : write_png)(file, sample);
    fclose(file);
    return path;
}

void assert_same_data(dataset_options clean, dataset_options other)
{
    int32_t elements[2][LARGEST_FILE_BYTES / DATA_ELEMENT_BYTES];
    dataset *sets[] = {open_data(clean), open_data(other)};
    data_batch batch = {clean.is_all_test ? DATA_TEST : DATA_TRAINING, 0, 1};
    require(dataset_describe(sets[0])->fingerprint == dataset_describe(sets[1])->fingerprint,
            "%s has another fingerprint than %s", other.path, clean.path);
    for (data_field field = DATA_INPUTS; field <= DATA_TARGETS; field++) {
        read_batch(sets[0], batch, field, elements[0]);
        read_batch(sets[1], batch, field, elements[1]);
        assert_memory_equal(elements[0], elements[1],
                            (size_t)dataset_element_count(sets[0], field) * DATA_ELEMENT_BYTES);
    }
    dataset_destroy(sets[0]);
    dataset_destroy(sets[1]);
}
