/* Finds a folder's safetensors files and lists their tensors. */
#include "models/safetensors/weight_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "models/hub/document.h"
#include "models/safetensors/header.h"
#include "models/safetensors/pieces.h"

#define MOST_SHARDS 4096
#define MOST_TENSORS 100000

/* Which of a file's tensors count. */
typedef struct {
    const json_t *weight_map; /* NULL: all */
    const char *shard;
} selection;

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const stored_tensor *)left)->name, ((const stored_tensor *)right)->name);
}

static int compare_with_name(const void *name, const void *tensor)
{
    return strcmp(name, ((const stored_tensor *)tensor)->name);
}

static void sort_tensors(weight_files *files)
{
    if (files->tensor_count > 0) {
        qsort(files->tensors, (size_t)files->tensor_count, sizeof *files->tensors, compare_names);
    }
}

const stored_tensor *weight_files_find(const weight_files *files, const char *name)
{
    if (files->tensor_count == 0) {
        return NULL;
    }
    return bsearch(name, files->tensors, (size_t)files->tensor_count, sizeof *files->tensors,
                   compare_with_name);
}

int64_t stored_bytes(const stored_tensor *stored)
{
    int64_t elements = shape_elements(&stored->shape);
    return stored->nf4 ? size_divide_up(elements, 2) : elements * stored->type->block_bytes;
}

trainrt_dtype stored_dtype(const stored_tensor *stored)
{
    return (trainrt_dtype)(stored->type - dtype_table);
}

static bool is_selected(selection wanted, const char *name)
{
    const char *shard = json_string_value(json_object_get(wanted.weight_map, name));
    return wanted.weight_map ? shard && text_equal(shard, wanted.shard) : !text_equal(name, HEADER_METADATA);
}

static trainrt_status add_tensor(weight_files *files, const safetensors_header *header, const char *name,
                                 trainrt_error *error)
{
    stored_tensor tensor = {.path = files->paths[files->path_count - 1]};
    if (files->tensor_count == MOST_TENSORS) {
        return FAIL(error, TRAINRT_INVALID, "%s: a model has at most %d tensors", tensor.path, MOST_TENSORS);
    }
    if (safetensors_describe(header, json_object_get(header->entries, name), &tensor, error) != TRAINRT_OK) {
        error_add_context(error, "%s: the tensor %.200s", tensor.path, name);
        return TRAINRT_INVALID;
    }
    if (RESERVE(files->tensors, files->tensor_capacity, files->tensor_count + 1)) {
        tensor.name = text_duplicate(name);
    }
    if (!tensor.name) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    files->tensors[files->tensor_count++] = tensor;
    return TRAINRT_OK;
}

static trainrt_status add_file(weight_files *files, const char *path, selection wanted, trainrt_error *error)
{
    bool has_room = RESERVE(files->paths, files->path_capacity, files->path_count + 1) &&
                    RESERVE(files->listed_files, files->listed_capacity, files->path_count + 1);
    char *copy = has_room ? text_duplicate(path) : NULL;
    if (!copy) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    files->paths[files->path_count++] = copy;
    safetensors_header header;
    trainrt_status status = safetensors_read_header(path, &header, error);
    files->listed_files[files->path_count - 1] = header.file;
    for (void *at = json_object_iter(header.entries); at && status == TRAINRT_OK;
         at = json_object_iter_next(header.entries, at)) {
        const char *name = json_object_iter_key(at);
        status = is_selected(wanted, name) ? add_tensor(files, &header, name, error) : TRAINRT_OK;
    }
    const json_t *metadata = json_object_get(header.entries, HEADER_METADATA);
    const char *quantization = json_string_value(json_object_get(metadata, BASE_QUANTIZATION_KEY));
    snprintf(files->base_quantization, sizeof files->base_quantization, "%s",
             quantization ? quantization : "");
    json_decref(header.entries);
    return status;
}

trainrt_status weight_files_add(weight_files *files, const char *path, trainrt_error *error)
{
    TRY(add_file(files, path, (selection){0}, error));
    sort_tensors(files);
    return TRAINRT_OK;
}

/* `seen` has the names of the shards so far as its keys. */
static trainrt_status add_shard(weight_files *files, const char *folder, selection wanted, json_t *seen,
                                trainrt_error *error)
{
    if (json_object_get(seen, wanted.shard)) {
        return TRAINRT_OK;
    }
    if (files->path_count == MOST_SHARDS) {
        return FAIL(error, TRAINRT_INVALID, "%s/%s names more than %d shards", folder, WEIGHT_INDEX_FILE,
                    MOST_SHARDS);
    }
    if (json_object_set_new(seen, wanted.shard, json_true()) != 0) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    path_text path = path_join(folder, wanted.shard);
    return add_file(files, path.text, wanted, error);
}

static trainrt_status follow_index(weight_files *files, const char *folder, json_t *weight_map, json_t *seen,
                                   trainrt_error *error)
{
    if (json_object_size(weight_map) == 0) {
        return FAIL(error, TRAINRT_INVALID, "%s/%s has no \"weight_map\"", folder, WEIGHT_INDEX_FILE);
    }
    for (void *at = json_object_iter(weight_map); at; at = json_object_iter_next(weight_map, at)) {
        const char *shard = json_string_value(json_object_iter_value(at));
        if (!shard || strchr(shard, '/')) {
            return FAIL(error, TRAINRT_INVALID,
                        "%s/%s: the shard of %.200s must be a file in the same folder", folder,
                        WEIGHT_INDEX_FILE, json_object_iter_key(at));
        }
        TRY(add_shard(files, folder, (selection){weight_map, shard}, seen, error));
    }
    sort_tensors(files);
    for (void *at = json_object_iter(weight_map); at; at = json_object_iter_next(weight_map, at)) {
        if (!weight_files_find(files, json_object_iter_key(at))) {
            return FAIL(error, TRAINRT_INVALID, "%s/%s puts %.200s in %.200s, which lacks it", folder,
                        WEIGHT_INDEX_FILE, json_object_iter_key(at),
                        json_string_value(json_object_iter_value(at)));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status list_folder(weight_files *files, const char *folder, trainrt_error *error)
{
    path_text single = path_join(folder, SINGLE_WEIGHT_FILE);
    path_text index_path = path_join(folder, WEIGHT_INDEX_FILE);
    if (path_is_file(single.text)) {
        return weight_files_add(files, single.text, error);
    }
    if (path_is_file(index_path.text)) {
        json_t *index;
        TRY(document_load(index_path.text, &index, error));
        json_t *seen = json_object();
        trainrt_status status =
            follow_index(files, folder, json_object_get(index, "weight_map"), seen, error);
        json_decref(seen);
        json_decref(index);
        return status;
    }
    return FAIL(error, TRAINRT_INVALID,
                "%s has neither %s nor %s; to start without weights, name its config.json", folder,
                SINGLE_WEIGHT_FILE, WEIGHT_INDEX_FILE);
}

trainrt_status weight_files_create(const char *folder, weight_files **files, trainrt_error *error)
{
    *files = NEW(weight_files);
    trainrt_status status = *files ? list_folder(*files, folder, error) : FAIL_OUT_OF_MEMORY(error);
    if (status != TRAINRT_OK) {
        weight_files_destroy(*files);
        *files = NULL;
    }
    return status;
}

trainrt_status weight_files_check_unchanged(const weight_files *files, trainrt_error *error)
{
    for (int32_t i = 0; i < files->path_count; i++) {
        const struct stat *then = &files->listed_files[i];
        struct stat now;
        if (stat(files->paths[i], &now) != 0 || now.st_size != then->st_size ||
            now.st_mtim.tv_sec != then->st_mtim.tv_sec || now.st_mtim.tv_nsec != then->st_mtim.tv_nsec) {
            return FAIL(error, TRAINRT_IO_ERROR, "%s has changed since the model was opened; start again",
                        files->paths[i]);
        }
    }
    return TRAINRT_OK;
}

void weight_files_destroy(weight_files *files)
{
    if (!files) {
        return;
    }
    for (int32_t i = 0; i < files->tensor_count; i++) {
        memory_free(files->tensors[i].name);
        memory_free(files->tensors[i].nf4);
    }
    for (int32_t i = 0; i < files->path_count; i++) {
        memory_free(files->paths[i]);
    }
    memory_free(files->tensors);
    memory_free(files->paths);
    memory_free(files->listed_files);
    memory_free(files);
}
