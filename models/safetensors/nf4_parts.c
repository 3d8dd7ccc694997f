/* Finds the tensors that make up each NF4 weight, and checks them against its description. */
#include "models/safetensors/nf4_parts.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json/fields.h"
#include "base/memory.h"
#include "base/text.h"
#include "models/hub/document.h"
#include "models/safetensors/pieces.h"
#include "models/safetensors/reader.h"

#define DESCRIPTION_INFIX ".quant_state.bitsandbytes__"
#define LARGEST_DESCRIPTION_BYTES 4096
#define LARGEST_SIZE (1 << 30)
/* A table of levels that was saved in 16 bits is this close to the true one. */
#define LEVEL_TOLERANCE 0.004F

typedef struct {
    const weight_files *files;
    weight_reader reader;
    stored_tensor *weight;
} gatherer;

bool nf4_parts_include(const char *name)
{
    return fnmatch("*.weight.@(?(nested_)@(absmax|quant_map)|quant_state.*)", name, FNM_EXTMATCH) == 0;
}

bool nf4_parts_are_plain(const stored_tensor *weight)
{
    const nf4_parts *parts = weight->nf4;
    return parts->scales.type == dtype_of(TRAINRT_F32) && parts->blocks_per_scale == 1 &&
           shape_elements(&weight->shape) % NF4_BLOCK_ELEMENTS == 0;
}

/* A part holds `count` bytes if `is_bytes`, and else floats. */
static trainrt_status find_part(const gatherer *from, const char *ending, int64_t count, bool is_bytes,
                                stored_tensor *part, trainrt_error *error)
{
    char name[512] = "";
    text_append(name, sizeof name, "%s.%s", from->weight->name, ending);
    const stored_tensor *found = weight_files_find(from->files, name);
    if (!found) {
        return FAIL(error, TRAINRT_INVALID, "its \"%s\" is missing", ending);
    }
    bool has_type = is_bytes ? found->type == dtype_of(TRAINRT_U8) : found->type->to_f32 != NULL;
    if (!has_type || shape_elements(&found->shape) != count) {
        return FAIL(error, TRAINRT_INVALID, "its \"%s\" must hold %" PRId64 " %s, not %" PRId64 " of %s",
                    ending, count, is_bytes ? "bytes" : "floats", shape_elements(&found->shape),
                    found->type->safetensors_name);
    }
    *part = *found;
    return TRAINRT_OK;
}

static trainrt_status read_levels(gatherer *from, const char *ending, int64_t count, float *levels,
                                  trainrt_error *error)
{
    stored_tensor part;
    TRY(find_part(from, ending, count, false, &part, error));
    return weight_reader_read_floats(&from->reader, &part, 0, count, levels, error);
}

static trainrt_status check_levels(gatherer *from, trainrt_error *error)
{
    float levels[NF4_LEVEL_COUNT];
    TRY(read_levels(from, "quant_map", NF4_LEVEL_COUNT, levels, error));
    for (int i = 0; i < NF4_LEVEL_COUNT; i++) {
        if (!(fabsf(levels[i] - nf4_levels[i]) <= LEVEL_TOLERANCE)) {
            return FAIL(error, TRAINRT_INVALID, "its \"quant_map\" does not hold the levels of NF4");
        }
    }
    return TRAINRT_OK;
}

/* 0 for anything but a whole number from 1 up to a limit that keeps products within 64 bits. */
static int64_t size_of(const json_t *number)
{
    json_int_t size = json_integer_value(number);
    return size > 0 && size <= LARGEST_SIZE ? size : 0;
}

static trainrt_status gather_nesting(gatherer *from, const json_t *description, nf4_parts *parts,
                                     trainrt_error *error)
{
    const json_t *offset = json_object_get(description, "nested_offset");
    const char *dtype = json_string_value(json_object_get(description, "nested_dtype"));
    parts->scales_per_group = size_of(json_object_get(description, "nested_blocksize"));
    if (parts->scales_per_group == 0 || !json_is_number(offset) || !dtype || !text_equal(dtype, "float32")) {
        return FAIL(error, TRAINRT_INVALID,
                    "its nested scales need a \"nested_blocksize\", a finite \"nested_offset\" and the "
                    "\"nested_dtype\" float32");
    }
    parts->offset = (float)json_number_value(offset);
    int64_t groups = size_divide_up(shape_elements(&parts->scales.shape), parts->scales_per_group);
    TRY(find_part(from, "nested_absmax", groups, false, &parts->group_scales, error));
    return read_levels(from, "nested_quant_map", NF4_NESTED_LEVEL_COUNT, parts->nested_levels, error);
}

/* "bnb_4bit_quant_storage" may give the codes any dtype, whose last element is then padded. */
static trainrt_status read_shape(const stored_tensor *codes, const json_t *dims, trainrt_shape *shape,
                                 trainrt_error *error)
{
    *shape = (trainrt_shape){2, {size_of(json_array_get(dims, 0)), size_of(json_array_get(dims, 1))}};
    if (json_array_size(dims) != 2 || shape_elements(shape) == 0) {
        return FAIL(error, TRAINRT_INVALID, "its \"shape\" is not that of a matrix");
    }
    int64_t bytes = size_divide_up(shape_elements(shape), 2);
    if (shape_elements(&codes->shape) != size_divide_up(bytes, codes->type->block_bytes)) {
        return FAIL(error, TRAINRT_INVALID,
                    "its codes are not the %" PRId64 " bytes that %" PRId64 " x %" PRId64 " elements take",
                    bytes, shape->dims[0], shape->dims[1]);
    }
    return TRAINRT_OK;
}

static trainrt_status gather_described(gatherer *from, const json_t *description, trainrt_error *error)
{
    const char *type = json_string_value(json_object_get(description, "quant_type"));
    if (!type || !text_equal(type, "nf4")) {
        return FAIL(error, TRAINRT_INVALID, "its \"quant_type\" is %.40s, and trainrt implements only nf4",
                    type ? type : "missing");
    }
    int64_t block_elements = size_of(json_object_get(description, "blocksize"));
    if (block_elements == 0 || block_elements % NF4_BLOCK_ELEMENTS != 0) {
        return FAIL(error, TRAINRT_INVALID, "its \"blocksize\" must be a multiple of %d", NF4_BLOCK_ELEMENTS);
    }
    trainrt_shape shape;
    TRY(read_shape(from->weight, json_object_get(description, "shape"), &shape, error));
    TRY(check_levels(from, error));
    nf4_parts parts = {.blocks_per_scale = block_elements / NF4_BLOCK_ELEMENTS,
                       .is_nested = json_object_get(description, "nested_offset") != NULL};
    int64_t scale_count = size_divide_up(shape_elements(&shape), block_elements);
    TRY(find_part(from, "absmax", scale_count, parts.is_nested, &parts.scales, error));
    TRY(parts.is_nested ? gather_nesting(from, description, &parts, error) : TRAINRT_OK);
    from->weight->nf4 = NEW(nf4_parts);
    if (!from->weight->nf4) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *from->weight->nf4 = parts;
    from->weight->type = dtype_of(TRAINRT_NF4);
    from->weight->shape = shape;
    return TRAINRT_OK;
}

/* The description is a tensor of bytes, which are JSON. */
static trainrt_status gather_weight(gatherer *from, const stored_tensor *described, trainrt_error *error)
{
    int64_t bytes = shape_elements(&described->shape);
    if (!from->weight || from->weight->nf4 || nf4_parts_include(from->weight->name)) {
        return FAIL(error, TRAINRT_INVALID, "it has no codes of its own");
    }
    if (described->type != dtype_of(TRAINRT_U8) || bytes > LARGEST_DESCRIPTION_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "its \"quant_state\" must hold at most %d bytes",
                    LARGEST_DESCRIPTION_BYTES);
    }
    char text[LARGEST_DESCRIPTION_BYTES];
    TRY(weight_reader_read(&from->reader, described, 0, bytes, text, error));
    json_t *description;
    TRY(document_parse_header((text_span){text, bytes}, &description, error));
    trainrt_status status = gather_described(from, description, error);
    json_decref(description);
    return status;
}

trainrt_status nf4_parts_gather(weight_files *files, int32_t *count, trainrt_error *error)
{
    gatherer from = {.files = files};
    trainrt_status status = TRAINRT_OK;
    *count = 0;
    for (int32_t i = 0; i < files->tensor_count && status == TRAINRT_OK; i++) {
        const stored_tensor *described = &files->tensors[i];
        const char *infix = strstr(described->name, DESCRIPTION_INFIX);
        if (!infix) {
            continue;
        }
        char name[256] = "";
        text_append(name, sizeof name, "%.*s", (int)(infix - described->name), described->name);
        const stored_tensor *weight = weight_files_find(files, name);
        from.weight = weight ? files->tensors + (weight - files->tensors) : NULL;
        status = gather_weight(&from, described, error);
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s: the 4-bit weight %s", described->path, name);
        }
        ++*count;
    }
    weight_reader_close(&from.reader);
    return status;
}
