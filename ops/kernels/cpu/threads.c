/* OpenMP teams and their floating-point mode. */
#include "ops/kernels/cpu/threads.h"

#include <omp.h>
#include <unistd.h>

#include "base/size.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum {
    SMALLEST_PART_ELEMENTS = 16384, /* some microseconds of work, which is what waking a team costs */
    PARTS_PER_THREAD = 8,
};

float_mode flush_denormals(void)
{
    float_mode found = 0;
#if defined(__x86_64__)
    enum { DENORMALS_ARE_ZERO = 0x40 };
    found = _mm_getcsr();
    restore_float_mode(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | DENORMALS_ARE_ZERO);
#elif defined(__aarch64__)
    enum { FLUSH_TO_ZERO = 1 << 24 };
    __asm__ volatile("mrs %0, fpcr" : "=r"(found));
    restore_float_mode(FLUSH_TO_ZERO);
#endif
    return found;
}

void restore_float_mode(float_mode mode)
{
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}

/* The team is one thread or all of them, because libgomp ends the threads that a smaller team leaves out. */
void cpu_for_parts(const cpu_context *context, int64_t parts, part_worker *work, const void *job)
{
    if (parts == 1 || context->threads == 1) {
        for (int64_t part = 0; part < parts; part++) {
            work(job, part, 0);
        }
        return;
    }
#pragma omp parallel num_threads(context->threads)
    {
        float_mode mode = flush_denormals();
#pragma omp for schedule(dynamic) nowait
        for (int64_t part = 0; part < parts; part++) {
            work(job, part, omp_get_thread_num());
        }
        restore_float_mode(mode);
    }
}

static void do_nothing(const void *job, int64_t part, int32_t thread)
{
    (void)job, (void)part, (void)thread;
}

/* The process in which a team was started, or 0. A forked child inherits libgomp's record of the team but not
 * its threads, and would wait for them for ever. */
static _Atomic pid_t team_process;

bool cpu_threads_were_lost_in_fork(void)
{
    return team_process != 0 && team_process != getpid();
}

void cpu_start_threads(const cpu_context *context)
{
    if (context->threads > 1) {
        team_process = getpid();
    }
    cpu_for_parts(context, context->threads, do_nothing, NULL);
}

int64_t cpu_part_count(const cpu_context *context, int64_t items, int64_t item_elements)
{
    int64_t parts = size_min(items, items * item_elements / SMALLEST_PART_ELEMENTS);
    if (parts < 2 || context->threads == 1) {
        return 1;
    }
    int64_t each = size_min(parts / context->threads, PARTS_PER_THREAD);
    return each > 0 ? each * context->threads : parts;
}

typedef struct {
    const op_call *call;
    range_worker *work;
    int64_t items, part_items;
} range_job;

static void work_on_range(const void *job, int64_t part, int32_t thread)
{
    (void)thread;
    const range_job *ranges = job;
    int64_t first = part * ranges->part_items;
    ranges->work(ranges->call, first, size_min(first + ranges->part_items, ranges->items));
}

void cpu_for_ranges(const op_call *call, int64_t items, int64_t item_elements, range_worker *work)
{
    enum { WHOLE_LINES = 32 }; /* ranges of single elements begin on cache lines */
    int64_t part_items = size_divide_up(items, cpu_part_count(call->context, items, item_elements));
    range_job job = {call, work, items, size_round_up(part_items, item_elements == 1 ? WHOLE_LINES : 1)};
    cpu_for_parts(call->context, size_divide_up(items, job.part_items), work_on_range, &job);
}

typedef struct {
    char *pages;
    int64_t bytes;
} page_job;

#define PAGE_BYTES (4 * KIB)
#define PAGE_PART_BYTES (16 * MIB)

static void touch_part(const void *job, int64_t part, int32_t thread)
{
    (void)thread;
    const page_job *range = job;
    for (int64_t at = part * PAGE_PART_BYTES; at < size_min((part + 1) * PAGE_PART_BYTES, range->bytes);
         at += PAGE_BYTES) {
        range->pages[at] = 0;
    }
}

void cpu_touch_pages(const cpu_context *context, char *pages, int64_t bytes)
{
    cpu_for_parts(context, size_divide_up(bytes, PAGE_PART_BYTES), touch_part, &(page_job){pages, bytes});
}
