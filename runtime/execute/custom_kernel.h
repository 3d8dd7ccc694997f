/* The kernel behind every custom op, on every device. */
#ifndef RUNTIME_EXECUTE_CUSTOM_KERNEL_H
#define RUNTIME_EXECUTE_CUSTOM_KERNEL_H

#include "runtime/execute/compile.h"

/* Fills a zeroed `entry`, which needs releasing as any other, even after a failure. */
trainrt_status custom_kernel_prepare(const device *target, const graph_node *node, prepared_kernel *entry,
                                     trainrt_error *error);

#endif
