/* Splits each range of a tier into its part in RAM and its part in the file. */
#include "runtime/devices/tier_memory.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "runtime/devices/system.h"

trainrt_status tier_memory_resize_ram(tier_memory *self, int64_t bytes, trainrt_error *error)
{
    assert(self->file == NULL);
    char *resized;
    TRY(system_map(bytes, &resized, error));
    if (self->ram != NULL) {
        memcpy(resized, self->ram, (size_t)size_min(bytes, self->ram_bytes));
    }
    system_unmap(self->ram, self->ram_bytes);
    self->ram = resized;
    self->ram_bytes = bytes;
    return TRAINRT_OK;
}

/* A folder that the user chose must work. The default one matters only if the plan swaps, and then creating
 * the file reports what is wrong with it. */
trainrt_status tier_memory_choose_folder(tier_memory *self, const trainrt_device_options *options,
                                         tier_facts *facts, trainrt_error *error)
{
    const char *chosen = options->swap_folder;
    self->folder = text_duplicate(chosen != NULL ? chosen : file_scratch_folder());
    if (self->folder == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    swap_folder_facts folder = {.free_bytes = TRAINRT_UNLIMITED};
    trainrt_status status = swap_folder_inspect(self->folder, &folder, chosen != NULL ? error : NULL);
    self->folder_is_in_ram = folder.in_ram;
    self->logging = (trainrt_device_options){.log = options->log, .log_context = options->log_context};

    snprintf(facts->description, sizeof facts->description, "a file in %s", self->folder);
    facts->is_disk = !folder.in_ram;
    facts->free_bytes =
        folder.free_bytes == TRAINRT_UNLIMITED ? TRAINRT_UNLIMITED : folder.free_bytes / 20 * 19;
    if (folder.in_ram) {
        facts->free_bytes = size_min(facts->free_bytes, system_free_ram_bytes());
    }
    return chosen != NULL ? status : TRAINRT_OK;
}

/* The tier offers no room where it would only take the host's RAM, or where no file can be made. A job that
 * does not need it then still runs. */
trainrt_status tier_memory_choose_disk(tier_memory *self, const trainrt_device_options *options,
                                       device_facts *facts, trainrt_error *error)
{
    tier_facts *disk = &facts->tiers[TIER_DISK];
    TRY(tier_memory_choose_folder(self, options, disk, error));
    swap_folder_facts folder;
    if (swap_folder_inspect(self->folder, &folder, NULL) != TRAINRT_OK || folder.in_ram) {
        disk->free_bytes = 0;
    }
    facts->reads_in_place = true;
    facts->link.bytes_per_s[TASK_READ] = facts->link.bytes_per_s[TASK_WRITE] = TYPICAL_DISK_BYTES_PER_S;
    return TRAINRT_OK;
}

static trainrt_status create_file(tier_memory *self, trainrt_error *error)
{
    TRY(swap_file_create(self->folder, (swap_file_options){true, USUAL_CHECKSUM_COUNT}, &self->file, error));
    if (self->folder_is_in_ram) {
        char message[512];
        snprintf(message, sizeof message,
                 "the swap folder %s is itself in RAM, so swapping saves no memory; choose one on a disk",
                 self->folder);
        device_log(&self->logging, TRAINRT_WARNING, message);
    }
    return TRAINRT_OK;
}

/* A folder in RAM may promise more room than there is, and to take it would get a process killed. */
static trainrt_status check_ram_for_file(const tier_memory *self, int64_t bytes, trainrt_error *error)
{
    int64_t free_bytes = system_free_ram_bytes();
    int64_t room_bytes = self->file_bytes + free_bytes - system_headroom_bytes(free_bytes) / 2;
    if (bytes > room_bytes) {
        return FAIL(
            error, TRAINRT_OUT_OF_MEMORY,
            "swapping needs %s in %s, which is itself in RAM, and only %s of RAM is free; choose a swap "
            "folder on a disk",
            size_format(bytes).text, self->folder, size_format(room_bytes).text);
    }
    return TRAINRT_OK;
}

trainrt_status tier_memory_resize_file(tier_memory *self, int64_t file_bytes, trainrt_error *error)
{
    if (file_bytes == self->file_bytes) {
        return TRAINRT_OK;
    }
    if (self->file == NULL) {
        TRY(create_file(self, error));
    }
    if (self->folder_is_in_ram) {
        TRY(check_ram_for_file(self, file_bytes, error));
    }
    TRY(swap_file_resize(self->file, file_bytes, error));
    self->file_bytes = file_bytes;
    return TRAINRT_OK;
}

void tier_memory_release(tier_memory *self)
{
    memory_free(self->folder);
    swap_file_destroy(self->file);
    system_unmap(self->ram, self->ram_bytes);
}

static int64_t bytes_in_ram(const tier_memory *self, int64_t at, int64_t bytes)
{
    return size_min(size_max(self->ram_bytes - at, 0), bytes);
}

trainrt_status tier_memory_write(const tier_memory *self, int64_t at, const void *data, int64_t bytes,
                                 trainrt_error *error)
{
    int64_t in_ram = bytes_in_ram(self, at, bytes);
    if (in_ram > 0) {
        memcpy(self->ram + at, data, (size_t)in_ram);
    }
    if (in_ram == bytes) {
        return TRAINRT_OK;
    }
    return swap_file_write(self->file, at + in_ram - self->ram_bytes, (const char *)data + in_ram,
                           bytes - in_ram, error);
}

trainrt_status tier_memory_read(const tier_memory *self, int64_t at, void *data, int64_t bytes,
                                trainrt_error *error)
{
    int64_t in_ram = bytes_in_ram(self, at, bytes);
    if (in_ram > 0) {
        memcpy(data, self->ram + at, (size_t)in_ram);
    }
    if (in_ram == bytes) {
        return TRAINRT_OK;
    }
    return swap_file_read(self->file, at + in_ram - self->ram_bytes, (char *)data + in_ram, bytes - in_ram,
                          error);
}

trainrt_status tier_memory_copy(const tier_memory *from, int64_t from_at, const tier_memory *to,
                                int64_t to_at, int64_t bytes, trainrt_error *error)
{
    assert(from->file == NULL || to->file == NULL);
    if (bytes == 0) {
        return TRAINRT_OK;
    }
    return from->file == NULL ? tier_memory_write(to, to_at, from->ram + from_at, bytes, error)
                              : tier_memory_read(from, from_at, to->ram + to_at, bytes, error);
}
