/* A trainer's base: binds frozen weights to their files, and marks those that the caller supplies. */
#include "runtime/trainer/state/base.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "runtime/trainer/state/tensors.h"
#include "trainrt_files.h"

/* ---- Binding ---- */

/* Extents with open files, in rising order of their places in a tensor or in a slice of one. */
typedef struct {
    file_extent *items;
    int32_t count;
} extent_list;

static trainrt_status check_sizes(const named_tensor *tensor, const trainrt_extent *extents, int32_t count,
                                  trainrt_error *error)
{
    int64_t left = type_bytes(&tensor->type);
    for (int32_t i = 0; i < count && left >= 0; i++) {
        if (extents[i].path == NULL || extents[i].offset_bytes < 0 || extents[i].bytes < 0) {
            return FAIL(error, TRAINRT_INVALID, "extent %d has no path, or a negative offset or size", i);
        }
        left -= extents[i].bytes;
    }
    return left == 0
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID, "it is %s and takes %" PRId64 " bytes, but its extents have %s",
                      type_format(&tensor->type).text, type_bytes(&tensor->type),
                      left > 0 ? "fewer" : "more");
}

/* Adds the extent to the list as soon as it has a descriptor, which the caller closes. */
static trainrt_status open_extent(const trainrt_extent *given, extent_list *whole, trainrt_error *error)
{
    /* Opening a pipe would otherwise wait for a writer. */
    int descriptor = open(given->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor >= 0) {
        const file_extent *last = whole->count > 0 ? &whole->items[whole->count - 1] : NULL;
        whole->items[whole->count++] = (file_extent){last != NULL ? last->at + last->bytes : 0, given->bytes,
                                                     descriptor, given->path, given->offset_bytes};
    }
    struct stat file;
    if (descriptor < 0 || fstat(descriptor, &file) != 0) {
        return FAIL(error, file_status_of(errno), "cannot read %s: %s", given->path, strerror(errno));
    }
    if (!S_ISREG(file.st_mode)) {
        return FAIL(error, TRAINRT_INVALID, "cannot read %s: it is not a regular file", given->path);
    }
    if (given->offset_bytes > file.st_size - given->bytes) {
        return FAIL(error, TRAINRT_INVALID, "%s ends before the %" PRId64 " bytes at offset %" PRId64 " do",
                    given->path, given->bytes, given->offset_bytes);
    }
    return TRAINRT_OK;
}

/* `parts` has room for each of the whole tensor's extents in each of the slice's runs. */
static void cut_extents(const extent_list *whole, const stored_runs *runs, extent_list *parts)
{
    parts->count = 0;
    for (const slice_run *run = runs->items; run < runs->items + runs->count; run++) {
        for (const file_extent *extent = whole->items; extent < whole->items + whole->count; extent++) {
            int64_t begin = size_max(extent->at, run->whole_offset);
            int64_t end = size_min(extent->at + extent->bytes, run->whole_offset + run->bytes);
            if (begin < end) {
                parts->items[parts->count++] =
                    (file_extent){run->slice_offset + (begin - run->whole_offset), end - begin,
                                  extent->descriptor, extent->path, extent->offset + (begin - extent->at)};
            }
        }
    }
}

static trainrt_status bind_slices(device *target, const named_tensor *tensor, const trainrt_extent *extents,
                                  int32_t count, trainrt_error *error)
{
    stored_runs runs;
    extent_list whole = {NEW_ARRAY(file_extent, count), 0};
    extent_list parts = {NEW_ARRAY(file_extent, (int64_t)COUNT_OF(runs.items) * count), 0};
    trainrt_status status =
        whole.items != NULL && parts.items != NULL ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
    for (int32_t i = 0; i < count && status == TRAINRT_OK; i++) {
        status = open_extent(&extents[i], &whole, error);
    }
    for (int32_t i = 0; i < tensor->slices.count && status == TRAINRT_OK; i++) {
        const tensor_slice *slice = &tensor->slices.items[i];
        runs = state_slice_runs(tensor, slice);
        cut_extents(&whole, &runs, &parts);
        status = file_tensors_add(&target->files, slice->tensor, parts.items, parts.count, error);
    }
    for (int32_t i = 0; i < whole.count; i++) {
        close(whole.items[i].descriptor);
    }
    memory_free(whole.items);
    memory_free(parts.items);
    return status;
}

static trainrt_status bind_tensor(trainrt_trainer *trainer, int32_t index, const trainrt_extent *extents,
                                  int32_t count, trainrt_error *error)
{
    const named_tensor *tensor = trainer_graph(trainer)->named[index];
    if (!tensor_is_in_file(tensor)) {
        return FAIL(error, TRAINRT_INVALID, "it was not declared `in_file`");
    }
    if (trainer->records[index].is_in_base) {
        return FAIL(error, TRAINRT_INVALID, "it is bound already");
    }
    TRY(check_sizes(tensor, extents, count, error));
    TRY(bind_slices(trainer->device, tensor, extents, count, error));
    trainer->records[index].is_in_base = true;
    return TRAINRT_OK;
}

trainrt_status trainrt_trainer_bind(trainrt_trainer *trainer, const char *name, const trainrt_extent *extents,
                                    int32_t extent_count, trainrt_error *error)
{
    TRY(trainer_check_usable(trainer, error));
    REQUIRE_ARGUMENT(name, error);
    REQUIRE_ARGUMENT(extents, error);
    int32_t index;
    TRY(tensors_find(trainer, name, &index, error));
    trainrt_status status = bind_tensor(trainer, index, extents, extent_count, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "cannot bind \"%s\"", name);
    }
    return status;
}

trainrt_status base_check_bound(const trainrt_trainer *trainer, trainrt_error *error)
{
    const step_graph *g = trainer_graph(trainer);
    for (int32_t i = 0; i < g->named_count; i++) {
        if (tensor_is_in_file(g->named[i]) && !trainer->records[i].is_in_base) {
            return FAIL(error, TRAINRT_INVALID,
                        "\"%s\" is declared `in_file`, so trainrt_trainer_bind must say where it lies before "
                        "the trainer starts",
                        g->named[i]->name);
        }
    }
    return TRAINRT_OK;
}

/* ---- The base as a whole ---- */

bool trainer_has_frozen_weights(const trainrt_trainer *trainer)
{
    for (int32_t i = 0; i < trainer_graph(trainer)->named_count; i++) {
        if (tensors_is_frozen(trainer, i)) {
            return true;
        }
    }
    return false;
}

trainrt_status base_take_checksums(trainrt_trainer *trainer, trainrt_error *error)
{
    TRY(trainer_open(trainer, error));
    for (int32_t i = 0; i < trainer_graph(trainer)->named_count; i++) {
        uint64_t checksum;
        TRY(trainer->records[i].is_in_base ? tensors_checksum(trainer, i, &checksum, error) : TRAINRT_OK);
    }
    return TRAINRT_OK;
}

/* A tensor in a file joins the base when it is bound. */
static void add_to_base(trainrt_trainer *trainer, int32_t index)
{
    trainer->records[index].is_in_base |=
        tensors_is_frozen(trainer, index) && !tensor_is_in_file(trainer_graph(trainer)->named[index]);
}

trainrt_status trainrt_trainer_add_to_base(trainrt_trainer *trainer, const char *name, trainrt_error *error)
{
    TRY(trainer_check_usable(trainer, error));
    if (name == NULL) {
        for (int32_t i = 0; i < trainer_graph(trainer)->named_count; i++) {
            add_to_base(trainer, i);
        }
        return TRAINRT_OK;
    }
    int32_t index;
    TRY(tensors_find(trainer, name, &index, error));
    if (!tensors_is_frozen(trainer, index)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" is not a frozen parameter, so it cannot be in the base",
                    name);
    }
    add_to_base(trainer, index);
    return TRAINRT_OK;
}
