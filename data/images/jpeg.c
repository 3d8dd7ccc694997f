/* JPEG through libjpeg, which by default prints and exits. Here it stays silent, and its errors jump back. */
#include <setjmp.h>

#include "data/images/decode.h"

#include <jerror.h>
#include <jpeglib.h>

#define EXIF_MARKER (JPEG_APP0 + 1)
#define CMYK_CHANNELS 4
#define LARGEST_SCAN_COUNT 500

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf failure;
    int orientation;
    bool is_checking;
} jpeg_reader;

static void jump_back(j_common_ptr jpeg)
{
    longjmp(((jpeg_reader *)jpeg->client_data)->failure, 1);
}

/* After these warnings libjpeg would go on, and paint grey or garbled blocks. Its others are harmless. */
static void take_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    bool is_damaged = code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC;
    if (level < 0 &&
        (code == JWRN_JPEG_EOF || (is_damaged && ((jpeg_reader *)jpeg->client_data)->is_checking))) {
        jump_back(jpeg);
    }
}

/* Each scan of a progressive file goes over the whole image, however few bytes it has. */
static void limit_scans(j_common_ptr jpeg)
{
    if (((j_decompress_ptr)jpeg)->input_scan_number > LARGEST_SCAN_COUNT) {
        ERREXIT(jpeg, JERR_BAD_PROGRESSION);
    }
}

static int read_byte(j_decompress_ptr jpeg)
{
    if (jpeg->src->bytes_in_buffer == 0) {
        jpeg->src->fill_input_buffer(jpeg);
    }
    jpeg->src->bytes_in_buffer--;
    return *jpeg->src->next_input_byte++;
}

/* In place of having libjpeg save such markers, of which a file may have any number. */
static boolean read_exif_marker(j_decompress_ptr jpeg)
{
    static const text_span signature = {"Exif\0\0", 6};
    char content[UINT16_MAX];
    int length = read_byte(jpeg) << 8;
    length |= read_byte(jpeg);
    text_span marker = {content, size_max(length - 2, 0)};
    for (int64_t i = 0; i < marker.bytes; i++) {
        content[i] = (char)read_byte(jpeg);
    }
    jpeg_reader *reader = jpeg->client_data;
    if (reader->orientation == 0 && span_begins_with(marker, signature)) {
        reader->orientation = exif_orientation(span_from(marker, signature.bytes));
    }
    return TRUE;
}

/* The inks are stored inverted, as Adobe's programs write them. */
static void convert_cmyk(unsigned char *row, int64_t width)
{
    for (int64_t pixel = 0; pixel < width; pixel++) {
        int white = row[pixel * CMYK_CHANNELS + DATA_COLOUR_CHANNELS];
        for (int channel = 0; channel < DATA_COLOUR_CHANNELS; channel++) {
            int level = row[pixel * CMYK_CHANNELS + channel];
            row[pixel * DATA_COLOUR_CHANNELS + channel] = (unsigned char)((level * white + 127) / UINT8_MAX);
        }
    }
}

static int64_t held_bytes(j_decompress_ptr jpeg)
{
    int64_t blocks = 0;
    for (int i = 0; i < jpeg->num_components && jpeg_has_multiple_scans(jpeg); i++) {
        blocks += (int64_t)jpeg->comp_info[i].width_in_blocks * jpeg->comp_info[i].height_in_blocks;
    }
    return blocks * (int64_t)sizeof(JBLOCK);
}

static trainrt_status read_image(jpeg_reader *reader, image_decoding *decoding, trainrt_error *error)
{
    j_decompress_ptr jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    reader->progress.progress_monitor = limit_scans;
    jpeg->progress = &reader->progress;
    jpeg_stdio_src(jpeg, decoding->file);
    jpeg_set_marker_processor(jpeg, EXIF_MARKER, read_exif_marker);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN) {
        return FAIL(error, TRAINRT_INVALID, "it is neither grey nor in colour");
    }
    image_shape shape = {jpeg->image_height, jpeg->image_width,
                         jpeg->num_components == 1 ? 1 : DATA_COLOUR_CHANNELS,
                         reader->orientation ? reader->orientation : IMAGE_UPRIGHT};
    TRY(image_decoding_begin(decoding, shape, held_bytes(jpeg), error));
    if (decoding->depth == DECODE_HEADER) {
        return TRAINRT_OK;
    }
    /* At an eighth of the size all the data is still read, but a block is only one pixel. */
    jpeg->scale_denom = reader->is_checking ? DCTSIZE : 1;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY row =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * CMYK_CHANNELS, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        jpeg_read_scanlines(jpeg, row, 1);
        if (jpeg->output_components == CMYK_CHANNELS) {
            convert_cmyk(row[0], jpeg->output_width);
        }
        if (decoding->transform) {
            image_transform_add_row(decoding->transform, row[0]);
        }
    }
    return TRAINRT_OK;
}

/* The reader belongs to the caller, so the jump leaves its fields as they were set. */
static trainrt_status read_guarded(jpeg_reader *reader, image_decoding *decoding, trainrt_error *error)
{
    if (setjmp(reader->failure) == 0) {
        return read_image(reader, decoding, error);
    }
    if (reader->errors.msg_code == JERR_OUT_OF_MEMORY) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    char message[JMSG_LENGTH_MAX];
    reader->errors.format_message((j_common_ptr)&reader->jpeg, message);
    return FAIL(error, TRAINRT_INVALID, "%s", message);
}

static trainrt_status decode_jpeg(image_decoding *decoding, trainrt_error *error)
{
    jpeg_reader reader = {.is_checking = decoding->depth == DECODE_CHECK};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.jpeg.client_data = &reader;
    reader.errors.error_exit = jump_back;
    reader.errors.emit_message = take_message;
    trainrt_status status = read_guarded(&reader, decoding, error);
    jpeg_destroy_decompress(&reader.jpeg);
    return status;
}

const image_codec jpeg_codec = {{"\xff\xd8\xff", 3}, {"\xff\xd9", 2}, decode_jpeg};
