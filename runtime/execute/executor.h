/* The executor decides nothing. Once per plan it resolves addresses and derives waits, and then it has the
 * device run the same list every step. */
#ifndef RUNTIME_EXECUTE_EXECUTOR_H
#define RUNTIME_EXECUTE_EXECUTOR_H

#include "runtime/execute/compile.h"
#include "runtime/execute/layout.h"

typedef struct {
    device *target;
    task_list list; /* a task for each step of the plan */
    void *loaded;
    /* By tensor: where inputs and state lie between steps, and where outputs lie after one. */
    tensor_home *homes;
    int64_t host_bytes;

    void **pointers; /* the tasks' operands */
    arena_range *dead;
} executor;

/* The plan is checked and has host addresses, and the arena exists. The program outlives the executor. */
trainrt_status executor_create(device *target, const compiled_program *program, const trainrt_plan *plan,
                               executor **made, trainrt_error *error);
void executor_destroy(executor *self);

/* As the device's `execute`. */
trainrt_status executor_run(executor *self, double *task_seconds, trainrt_error *error);

#endif
