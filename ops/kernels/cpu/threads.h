/* Sharing work among the context's threads.
 *
 * Work is cut into parts by its shape alone, and threads take parts as they come free, so one that a copy or
 * another process holds up delays nobody. No result may depend on which thread took which part. */
#ifndef OPS_KERNELS_CPU_THREADS_H
#define OPS_KERNELS_CPU_THREADS_H

#include "ops/kernels/cpu/context.h"

/* Starts the threads now. New threads inherit their maker's floating-point mode, and the application's own
 * parallel regions share them, so they should not be made in the midst of a kernel. */
void cpu_start_threads(const cpu_context *context);

/* `thread` is below the context's count, and picks a share of the workspace. */
typedef void part_worker(const void *job, int64_t part, int32_t thread);
/* A single part runs on the calling thread alone. */
void cpu_for_parts(const cpu_context *context, int64_t parts, part_worker *work, const void *job);

/* Into how many parts to divide a pass over `items` of `item_elements` each. It is 1 if the pass is too
 * short to be worth waking threads. */
int64_t cpu_part_count(const cpu_context *context, int64_t items, int64_t item_elements);

/* Covers the items from 0 with ranges. */
typedef void range_worker(const op_call *call, int64_t first, int64_t end);
void cpu_for_ranges(const op_call *call, int64_t items, int64_t item_elements, range_worker *work);

/* Arithmetic on denormal numbers can be a hundred times slower, and small gradients and optimizer state are
 * full of them. This sets the calling thread to treat them as 0 and to round to nearest. */
typedef uint64_t float_mode;
float_mode flush_denormals(void);
void restore_float_mode(float_mode mode);

#endif
