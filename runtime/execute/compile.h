/* A program made ready for one device: its graph, a prepared kernel for each node, and its trace. Nodes and
 * ops, and the tensors of graph and trace, have the same indices. */
#ifndef RUNTIME_EXECUTE_COMPILE_H
#define RUNTIME_EXECUTE_COMPILE_H

#include "ops/program.h"
#include "runtime/devices/device.h"

/* Shared by all nodes that differ only in where they stand in the model. */
typedef struct {
    const op_kernel *kernel;
    void *prepared;
    int64_t workspace_bytes;
    double estimated_seconds;
} prepared_kernel;

typedef struct {
    step_graph *graph;
    prepared_kernel *kernels;
    int32_t kernel_count;
    int32_t *kernel_of;   /* by node */
    trainrt_trace *trace; /* its times begin as estimates */
} compiled_program;

/* Fills a zeroed `program`, which must be released even after a failure. It must be released before its
 * device is destroyed. */
trainrt_status program_compile(const trainrt_graph *model, const program_options *options, device *target,
                               compiled_program *program, trainrt_error *error);
void program_release(compiled_program *program);

#endif
