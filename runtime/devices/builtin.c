/* What the devices that are linked in have in common. */
#include "runtime/devices/builtin.h"

#include "base/error.h"
#include "runtime/devices/system.h"

trainrt_status builtin_allocate_arena(device *self, int64_t bytes, trainrt_error *error)
{
    tier_memory *arena = &((builtin_device *)self)->tiers[TIER_DEVICE];
    TRY(tier_memory_resize_ram(arena, bytes, error));
    self->arena = arena->ram;
    return TRAINRT_OK;
}

trainrt_status builtin_write(device *self, memory_tier tier, int64_t at, const void *data, int64_t bytes,
                             trainrt_error *error)
{
    return tier_memory_write(&((builtin_device *)self)->tiers[tier], at, data, bytes, error);
}

trainrt_status builtin_read(device *self, memory_tier tier, int64_t at, void *data, int64_t bytes,
                            trainrt_error *error)
{
    return tier_memory_read(&((builtin_device *)self)->tiers[tier], at, data, bytes, error);
}

void builtin_release_tiers(builtin_device *self)
{
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        tier_memory_release(&self->tiers[tier]);
    }
}

trainrt_status builtin_do_task(const builtin_device *self, const device_task *task, trainrt_error *error)
{
    const task_kind_traits *traits = &task_kinds[task->kind];
    if (traits->action == ACTION_RUN) {
        return task->kernel->run(&task->call, error);
    }
    if (is_in_file(task->at[traits->from])) {
        return file_tensors_read(self->base.files, task->at[traits->from],
                                 self->tiers[traits->to].ram + task->at[traits->to], task->bytes, error);
    }
    return tier_memory_copy(&self->tiers[traits->from], task->at[traits->from], &self->tiers[traits->to],
                            task->at[traits->to], task->bytes, error);
}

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

void device_measure_free_ram(device_facts *facts)
{
    int64_t free_bytes = system_free_bytes();
    facts->headroom_bytes = system_headroom_bytes(free_bytes);
    facts->tiers[TIER_DEVICE].free_bytes = free_bytes - facts->headroom_bytes;
}
