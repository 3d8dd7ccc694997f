/* Times the third tier, and checks that bytes come back from it as they went. */
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "runtime/check/check.h"

/* The host holds what is written, and then what is read back. */
#define COPY_BYTES (32 * MIB)

/* The first run warms up, since the first write to each block of a file is slower than later ones. */
static trainrt_status measure_speed(device *target, device_task task, const finding_sink *sink,
                                    trainrt_error *error)
{
    task_list list = {&task, 1};
    void *loaded = NULL;
    TRY(target->methods->load(target, &list, &loaded, error));
    trainrt_status status = target->methods->execute(target, loaded, NULL, error);
    double start = clock_seconds();
    if (status == TRAINRT_OK) {
        status = target->methods->execute(target, loaded, NULL, error);
    }
    double bytes_per_s = (double)task.bytes / (clock_seconds() - start);
    target->methods->unload(target, loaded);
    if (status == TRAINRT_OK) {
        report_finding(sink, task.name, TRAINRT_MEASURED, bytes_per_s, "%.3g GB/s", 1e-9 * bytes_per_s);
    }
    return status;
}

/* `data` has room for two copies. The copy starts within a block of the disk, as most tensors do. */
static trainrt_status measure(device *target, uint64_t *data, const finding_sink *sink, trainrt_error *error)
{
    const int64_t count = COPY_BYTES / (int64_t)sizeof *data;
    const int64_t disk_at = target->facts.alignment;
    random_stream random = random_start(0);
    for (int64_t i = 0; i < count; i++) {
        data[i] = random_next(&random);
    }
    TRY(target->methods->resize(target, TIER_HOST, 2 * COPY_BYTES, 0, error));
    TRY(target->methods->resize(target, TIER_DISK, disk_at + COPY_BYTES, 0, error));
    TRY(target->methods->write(target, TIER_HOST, 0, data, COPY_BYTES, error));
    TRY(measure_speed(target, device_task_copy(TASK_WRITE, "disk_write", 0, disk_at, COPY_BYTES), sink,
                      error));
    TRY(measure_speed(target, device_task_copy(TASK_READ, "disk_read", disk_at, COPY_BYTES, COPY_BYTES), sink,
                      error));
    TRY(target->methods->read(target, TIER_HOST, COPY_BYTES, data + count, COPY_BYTES, error));
    bool is_intact = memcmp(data, data + count, COPY_BYTES) == 0;
    report_finding(sink, "disk", is_intact ? TRAINRT_PASSED : TRAINRT_FAILED, !is_intact,
                   "%s come back %s from %s", size_format(COPY_BYTES).text, is_intact ? "intact" : "changed",
                   target->facts.tiers[TIER_DISK].description);
    return TRAINRT_OK;
}

void check_disk(device *target, const finding_sink *sink)
{
    const tier_facts *disk = &target->facts.tiers[TIER_DISK];
    if (!link_has_disk(&target->facts.link)) {
        return;
    }
    if (disk->free_bytes == 0) {
        report_finding(sink, "disk", TRAINRT_MEASURED, 0,
                       "there is no room on a disk for %s; a third tier needs another swap folder",
                       disk->description);
        return;
    }
    trainrt_error failure;
    uint64_t *data = memory_allocate(2, COPY_BYTES);
    trainrt_status status =
        data != NULL ? measure(target, data, sink, &failure) : FAIL_OUT_OF_MEMORY(&failure);
    if (status != TRAINRT_OK) {
        report_finding(sink, "disk", TRAINRT_FAILED, 1, "%s", failure.message);
    }
    memory_free(data);
}
