/* PNG through libpng, which by default prints. Here it stays silent, and its errors jump back. */
#include <png.h>

#include "data/images/decode.h"

typedef struct {
    png_structp png;
    png_infop info;
    unsigned char *rows;
    bool is_out_of_memory;
    trainrt_error *error;
} png_reader;

static void jump_back(png_structp png, png_const_charp message)
{
    const png_reader *reader = png_get_error_ptr(png);
    error_set(reader->error, TRAINRT_INVALID, "%s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static png_voidp allocate(png_structp png, png_alloc_size_t bytes)
{
    void *block = memory_allocate(1, bytes);
    ((png_reader *)png_get_mem_ptr(png))->is_out_of_memory |= !block;
    return block;
}

static void release(png_structp png, png_voidp block)
{
    (void)png;
    memory_free(block);
}

static image_shape read_header(const png_reader *reader)
{
    png_structp png = reader->png;
    /* Text and colour profiles may unpack to any size, and are of no use. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, reader->info);
    png_uint_32 exif_bytes = 0;
    png_bytep exif = NULL;
    png_get_eXIf_1(png, reader->info, &exif_bytes, &exif);
    bool has_colour = png_get_color_type(png, reader->info) & PNG_COLOR_MASK_COLOR;
    return (image_shape){png_get_image_height(png, reader->info), png_get_image_width(png, reader->info),
                         has_colour ? DATA_COLOUR_CHANNELS : 1,
                         exif_orientation((text_span){(const char *)exif, exif_bytes})};
}

static trainrt_status read_image(png_reader *reader, image_decoding *decoding, trainrt_error *error)
{
    png_structp png = reader->png;
    png_init_io(png, decoding->file);
    image_shape shape = read_header(reader);
    int passes = png_set_interlace_handling(png);
    int64_t row_bytes = shape.width * shape.channels;
    int64_t held_rows = passes > 1 ? shape.height : 1;
    TRY(image_decoding_begin(decoding, shape, held_rows * row_bytes, error));
    if (decoding->depth == DECODE_HEADER) {
        return TRAINRT_OK;
    }
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_read_update_info(png, reader->info);
    reader->rows = NEW_ARRAY(unsigned char, held_rows *row_bytes);
    if (!reader->rows) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int pass = 1; pass <= passes; pass++) {
        for (int64_t row = 0; row < shape.height; row++) {
            unsigned char *levels = reader->rows + row % held_rows * row_bytes;
            png_read_row(png, levels, NULL);
            if (pass == passes && decoding->transform) {
                image_transform_add_row(decoding->transform, levels);
            }
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_guarded(png_reader *reader, image_decoding *decoding, trainrt_error *error)
{
    if (setjmp(png_jmpbuf(reader->png)) != 0) {
        return TRAINRT_INVALID;
    }
    return read_image(reader, decoding, error);
}

static trainrt_status decode_png(image_decoding *decoding, trainrt_error *error)
{
    png_reader reader = {.error = error};
    reader.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, jump_back, ignore_warning, &reader,
                                          allocate, release);
    reader.info = png_create_info_struct(reader.png);
    trainrt_status status = reader.info ? read_guarded(&reader, decoding, error) : FAIL_OUT_OF_MEMORY(error);
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    memory_free(reader.rows);
    return reader.is_out_of_memory ? FAIL_OUT_OF_MEMORY(error) : status;
}

const image_codec png_codec = {{"\x89PNG\r\n\x1a\n", 8}, {"IEND\xae\x42\x60\x82", 8}, decode_png};
