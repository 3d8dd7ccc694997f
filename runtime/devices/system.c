/* Reads Linux's accounts of memory, and maps pages. */
#include "runtime/devices/system.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/kernel_file.h"
#include "base/processors.h"
#include "base/size.h"

static int64_t address_space_free_bytes(void)
{
    /* Each thread that starts later maps a stack and an allocator's arena. */
    const int64_t thread_bytes = 96 * MIB;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur > (rlim_t)LARGEST_TOTAL_BYTES) {
        return TRAINRT_UNLIMITED;
    }
    int64_t mapped_bytes = size_max(kernel_file_number("/proc/self", "status", "VmSize:"), 0) * KIB;
    int64_t room_bytes = size_max((int64_t)limit.rlim_cur - mapped_bytes, 0);
    return size_max(room_bytes - (processors_thread_count() + 2) * thread_bytes, room_bytes / 4);
}

int64_t system_free_ram_bytes(void)
{
    int64_t available_bytes = kernel_file_number("/proc", "meminfo", "MemAvailable:") * KIB;
    if (available_bytes < 0) {
        available_bytes = (int64_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
    }
    return size_min(available_bytes, cgroup_free_bytes(""));
}

int64_t system_free_bytes(void)
{
    return size_min(system_free_ram_bytes(), address_space_free_bytes());
}

/* The process needs up to 128 MiB beside the arena, and the rest of the system some room to breathe. */
int64_t system_headroom_bytes(int64_t free_bytes)
{
    return size_min(128 * MIB + free_bytes / 20, free_bytes / 2);
}

trainrt_status system_map(int64_t bytes, char **pages, trainrt_error *error)
{
    size_t length = (size_t)size_max(bytes, 1);
    void *mapped = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) {
        return FAIL(error, TRAINRT_OUT_OF_MEMORY, "cannot allocate %s of RAM (%s); give a smaller budget",
                    size_format(bytes).text, strerror(errno));
    }
    /* Huge pages spare the TLB, and direct I/O pins fewer of them. It is only a hint. */
    madvise(mapped, length, MADV_HUGEPAGE);
    /* After a fork, each page that a step wrote would be copied, and direct I/O could land in the child's. */
    madvise(mapped, length, MADV_DONTFORK);
    *pages = mapped;
    return TRAINRT_OK;
}

void system_unmap(char *pages, int64_t bytes)
{
    if (pages != NULL) {
        munmap(pages, (size_t)size_max(bytes, 1));
    }
}
