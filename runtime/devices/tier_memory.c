/* Splits each range of a tier into its part in RAM and its part in the file. */
#include "runtime/devices/tier_memory.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"
#include "base/size.h"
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

void tier_memory_release(tier_memory *self)
{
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
    return from->file == NULL ? tier_memory_write(to, to_at, from->ram + from_at, bytes, error)
                              : tier_memory_read(from, from_at, to->ram + to_at, bytes, error);
}
