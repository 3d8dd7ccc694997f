/* Writes random codes and scales, and beside them the floats that they stand for. */
#include "tests/models/nf4_folders.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/nf4.h"
#include "base/random.h"
#include "base/span.h"
#include "models/safetensors/pieces.h"
#include "models/safetensors/reader.h"

#define GROUP_SCALES 3
#define OFFSET 0.125F

enum { MOST_ELEMENTS = 4096 };

/* A safetensors file, as it is put together. */
typedef struct {
    json_t *header;
    byte_list data;
} file_parts;

static void add_tensor(file_parts *file, const char *name, const char *ending, trainrt_dtype dtype,
                       trainrt_shape shape, const void *data)
{
    json_int_t bytes = dtype_storage_bytes(dtype, shape_elements(&shape));
    json_t *dims = json_array();
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        json_array_append_new(dims, json_integer(shape.dims[axis]));
    }
    char key[256];
    snprintf(key, sizeof key, "%s%s", name, ending);
    json_int_t begin = file->data.count;
    json_object_set_new(file->header, key,
                        json_pack("{ss so s[II]}", "dtype", dtype_of(dtype)->safetensors_name, "shape", dims,
                                  "data_offsets", begin, begin + bytes));
    assert_ok(byte_list_append(&file->data, (text_span){data, bytes}, &error));
}

static test_path save_folder(file_parts *file, test_path source)
{
    test_path folder = new_folder();
    json_t *config = read_json(path_in(source, "config.json"));
    assert_int_equal(json_dump_file(config, path_in(folder, "config.json").text, 0), 0);
    json_decref(config);
    char *header = json_dumps(file->header, 0);
    int64_t length = (int64_t)strlen(header);
    byte_list all = {0};
    assert_ok(byte_list_append(&all, (text_span){(char *)&length, sizeof length}, &error));
    assert_ok(byte_list_append(&all, span_of_text(header), &error));
    assert_ok(byte_list_append(&all, (text_span){file->data.items, file->data.count}, &error));
    write_file(path_in(folder, SINGLE_WEIGHT_FILE), all.items, (size_t)all.count);
    memory_free(all.items);
    free(header);
    json_decref(file->header);
    memory_free(file->data.items);
    return folder;
}

static trainrt_shape list_of(int64_t count)
{
    return (trainrt_shape){1, {count}};
}

static void add_nested_scales(file_parts *file, const char *name, int64_t count, float *scales,
                              random_stream *random)
{
    float levels[NF4_NESTED_LEVEL_COUNT];
    float group_scales[MOST_ELEMENTS];
    uint8_t indices[MOST_ELEMENTS];
    for (int i = 0; i < NF4_NESTED_LEVEL_COUNT; i++) {
        levels[i] = (float)(i - 128) / 128;
    }
    for (int64_t i = 0; i < count; i++) {
        indices[i] = (uint8_t)random_below(random, NF4_NESTED_LEVEL_COUNT);
        group_scales[i] = (float)random_below(random, 16) / 256;
        scales[i] = levels[indices[i]] * group_scales[i / GROUP_SCALES] + OFFSET;
    }
    add_tensor(file, name, ".absmax", TRAINRT_U8, list_of(count), indices);
    add_tensor(file, name, ".nested_absmax", TRAINRT_F32, list_of(size_divide_up(count, GROUP_SCALES)),
               group_scales);
    add_tensor(file, name, ".nested_quant_map", TRAINRT_F32, list_of(NF4_NESTED_LEVEL_COUNT), levels);
}

static void add_description(file_parts *file, const char *name, int64_t rows, int64_t columns,
                            const folder_recipe *recipe)
{
    json_t *description =
        json_pack("{ss sI ss s[II]}", "quant_type", "nf4", "blocksize", (json_int_t)recipe->block_elements,
                  "dtype", "bfloat16", "shape", (json_int_t)rows, (json_int_t)columns);
    if (recipe->is_nested) {
        json_object_update_new(description, json_pack("{si ss sf}", "nested_blocksize", GROUP_SCALES,
                                                      "nested_dtype", "float32", "nested_offset", OFFSET));
    }
    json_object_update_new(description, json_loads(recipe->damage ? recipe->damage : "{}", 0, NULL));
    char *text = json_dumps(description, 0);
    add_tensor(file, name, ".quant_state.bitsandbytes__nf4", TRAINRT_U8, list_of((int64_t)strlen(text)),
               text);
    free(text);
    json_decref(description);
}

/* Makes up a weight in 4 bits, and gives the floats that it stands for in the order of a file of floats. */
static void add_random_weight(file_parts *file, const stored_tensor *stored, const folder_recipe *recipe,
                              float *values)
{
    random_stream random = random_start((uint64_t)stored->offset_bytes);
    int64_t rows = stored->shape.dims[recipe->is_transposed];
    int64_t columns = stored->shape.dims[!recipe->is_transposed];
    int64_t scale_count = size_divide_up(rows * columns, recipe->block_elements);
    float scales[MOST_ELEMENTS] = {0};
    if (recipe->is_nested) {
        add_nested_scales(file, stored->name, scale_count, scales, &random);
    } else {
        for (int64_t i = 0; i < scale_count; i++) {
            scales[i] = (float)random_unit(&random) / 4;
        }
        add_tensor(file, stored->name, ".absmax", TRAINRT_F32, list_of(scale_count), scales);
    }
    uint8_t codes[MOST_ELEMENTS] = {0};
    for (int64_t i = 0; i < rows * columns; i++) {
        int64_t code = random_below(&random, NF4_LEVEL_COUNT);
        codes[i / 2] |= (uint8_t)(i % 2 == 0 ? code << 4 : code);
        values[recipe->is_transposed ? i % columns * rows + i / columns : i] =
            nf4_levels[code] * scales[i / recipe->block_elements];
    }
    int64_t units = size_divide_up(rows * columns, 2 * dtype_of(recipe->storage)->block_bytes);
    add_tensor(file, stored->name, "", recipe->storage, (trainrt_shape){2, {units, 1}}, codes);
    add_tensor(file, stored->name, ".quant_map", TRAINRT_F32, list_of(NF4_LEVEL_COUNT), nf4_levels);
    add_description(file, stored->name, rows, columns, recipe);
}

twin_folders make_twins(folder_recipe recipe)
{
    test_path source = saved_model(recipe.name, recipe.assignments);
    weight_files *files;
    assert_ok(weight_files_create(source.text, &files, &error));
    file_parts quantized = {json_object(), {0}};
    file_parts floats = {json_object(), {0}};
    weight_reader reader = {0};
    for (int32_t i = 0; i < files->tensor_count; i++) {
        const stored_tensor *stored = &files->tensors[i];
        float values[MOST_ELEMENTS];
        require(shape_elements(&stored->shape) <= MOST_ELEMENTS, "%s is too large", stored->name);
        assert_ok(
            weight_reader_read_floats(&reader, stored, 0, shape_elements(&stored->shape), values, &error));
        if (stored->shape.rank == 2 && strstr(stored->name, recipe.quantized)) {
            add_random_weight(&quantized, stored, &recipe, values);
        } else {
            add_tensor(&quantized, stored->name, "", TRAINRT_F32, stored->shape, values);
        }
        add_tensor(&floats, stored->name, "", TRAINRT_F32, stored->shape, values);
    }
    weight_reader_close(&reader);
    weight_files_destroy(files);
    twin_folders twins = {save_folder(&quantized, source), save_folder(&floats, source)};
    change_json(path_in(twins.quantized, "config.json"), "quantization_config", NF4_CONFIG);
    return twins;
}
