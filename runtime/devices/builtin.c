/* What the devices that are linked in have in common. */
#include "runtime/devices/builtin.h"

#include "base/size.h"
#include "runtime/devices/system.h"

trainrt_status device_load_as_is(device *self, const task_list *list, void **loaded, trainrt_error *error)
{
    (void)self;
    (void)error;
    *loaded = (void *)list;
    return TRAINRT_OK;
}

void device_unload_as_is(device *self, void *loaded)
{
    (void)self;
    (void)loaded;
}

/* The process needs up to 128 MiB beside the arena, and the rest of the system some room to breathe. */
void device_measure_free_ram(device_facts *facts)
{
    int64_t free_bytes = system_free_bytes();
    facts->headroom_bytes = size_min(128 * MIB + free_bytes / 20, free_bytes / 2);
    facts->free_bytes = free_bytes - facts->headroom_bytes;
}
