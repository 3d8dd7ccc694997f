/* The executor binds a resolved plan to a device's arena and kernels, once. Every step then has the device
 * run the same list of tasks. It decides nothing. */
#ifndef RUNTIME_EXECUTE_EXECUTOR_H
#define RUNTIME_EXECUTE_EXECUTOR_H

#include "runtime/execute/compile.h"
#include "runtime/execute/resolve.h"

typedef struct {
    device *target;
    resolved_plan resolved; /* its runs have their kernels and calls, and its `operands` are freed */
    void **pointers;        /* the inputs and outputs of those calls */
    void *loaded;           /* the device's form of the list */
} executor;

/* The plan is as plan_resolve needs it, and the arena exists. The program outlives the executor. */
trainrt_status executor_create(device *target, const compiled_program *program, const trainrt_plan *plan,
                               executor **made, trainrt_error *error);
void executor_destroy(executor *self);

/* As the device's `execute`. It also fails if a file that is read in place has changed. */
trainrt_status executor_run(executor *self, double *task_seconds, trainrt_error *error);

#endif
