/* Moves a tensor between the disk and the pieces of pinned memory that it spans. */
#include "runtime/devices/cuda/disk.h"

#include <string.h>

#include "base/error.h"

static trainrt_status copy_span(const cuda_disk *disk, task_kind kind, int64_t disk_at, memory_span host,
                                trainrt_error *error)
{
    if (kind == TASK_WRITE) {
        return tier_memory_write(&disk->memory, disk_at, host.address, host.bytes, error);
    }
    return is_in_file(disk_at) ? file_tensors_read(*disk->files, disk_at, host.address, host.bytes, error)
                               : tier_memory_read(&disk->memory, disk_at, host.address, host.bytes, error);
}

/* After a failure the GPU still runs the work that it has been given. Reads then give it zeros, which no
 * kernel can take for an index out of range. */
void cuda_disk_run_copy(void *copy)
{
    cuda_disk *disk = ((const cuda_disk_copy *)copy)->disk;
    const device_task *task = ((const cuda_disk_copy *)copy)->task;
    for (int64_t done = 0; done < task->bytes;) {
        memory_span host = pinned_first_span(disk->host, task->at[TIER_HOST] + done, task->bytes - done);
        if (!disk->has_failed &&
            copy_span(disk, task->kind, task->at[TIER_DISK] + done, host, &disk->failure) != TRAINRT_OK) {
            error_add_context(&disk->failure, "%s", task->name);
            disk->has_failed = true;
        }
        if (disk->has_failed && task->kind == TASK_READ) {
            memset(host.address, 0, (size_t)host.bytes);
        }
        done += host.bytes;
    }
}

trainrt_status cuda_disk_take_failure(cuda_disk *disk, trainrt_error *error)
{
    if (!atomic_exchange(&disk->has_failed, false)) {
        return TRAINRT_OK;
    }
    return FAIL(error, disk->failure.status, "%s", disk->failure.message);
}
