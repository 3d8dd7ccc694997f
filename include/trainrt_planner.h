/* The planner alone: from a trace to a plan, and from a plan to tasks. Include trainrt.h. */
#ifndef TRAINRT_PLANNER_H
#define TRAINRT_PLANNER_H

#include "trainrt_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Traces and plans ----
 *
 * A trace lists the tensors and ops of one step, and a plan says where and when each runs or is copied.
 * docs/formats.md describes their files. */

typedef struct trainrt_trace trainrt_trace;
typedef struct trainrt_plan trainrt_plan;

typedef struct trainrt_trace_report {
    size_t size;
    const char *name;
    int64_t tensor_count;
    int64_t op_count;
    int64_t unconstrained_bytes; /* the peak of live bytes in the trace's order, with all state resident */
    int64_t bytes_at_peak[TRAINRT_OUTPUT + 1]; /* by kind; the rest of the peak is workspace */
    int64_t largest_op_bytes;                  /* the smallest budget that works with unlimited swapping */
    const char *largest_op;
    double compute_seconds; /* the sum over the ops */
    double out_bytes_per_s; /* both 0 without a link */
    double in_bytes_per_s;
    double disk_read_bytes_per_s; /* both 0 without a disk below the host */
    double disk_write_bytes_per_s;
    int64_t in_file_bytes; /* of the tensors that are read in place from their own files */
    int32_t host_is_disk;  /* not 0: the host tier is a file, so a copy out writes to a disk */
} trainrt_trace_report;

TRAINRT_API trainrt_status trainrt_trace_load(const char *path, trainrt_trace **trace, trainrt_error *error);
TRAINRT_API trainrt_status trainrt_trace_save(const trainrt_trace *trace, const char *path,
                                              trainrt_error *error);
TRAINRT_API trainrt_status trainrt_trace_describe(const trainrt_trace *trace, trainrt_trace_report *report,
                                                  trainrt_error *error);

/* One op of a trace. Its strings last as long as the trace. */
typedef struct trainrt_op_report {
    size_t size;
    const char *name;
    const char *layer;    /* may be "" */
    const char *op_class; /* "conv", "matmul", "attention", "light" or "other" */
    const char *phase;    /* "forward", "backward", "update" or "other" */
    double seconds;
} trainrt_op_report;

/* The ops in the trace's order, from index 0. */
TRAINRT_API trainrt_status trainrt_trace_op(const trainrt_trace *trace, int64_t index,
                                            trainrt_op_report *report, trainrt_error *error);
/* Gives the trace a link of this speed in both directions. */
TRAINRT_API trainrt_status trainrt_trace_set_link_speed(trainrt_trace *trace, double bytes_per_s,
                                                        trainrt_error *error);
/* Gives a trace with a link a disk of these speeds below its host. With both 0 it has none. */
TRAINRT_API trainrt_status trainrt_trace_set_disk_speed(trainrt_trace *trace, double read_bytes_per_s,
                                                        double write_bytes_per_s, trainrt_error *error);
TRAINRT_API void trainrt_trace_destroy(trainrt_trace *trace);

typedef enum trainrt_action { TRAINRT_KEEP = 0, TRAINRT_SWAP = 1, TRAINRT_RECOMPUTE = 2 } trainrt_action;

/* Fixes what becomes of the tensors whose names match a shell pattern. Of several, the last counts. */
typedef struct trainrt_override {
    const char *pattern;
    trainrt_action action;
} trainrt_override;

typedef struct trainrt_plan_options {
    size_t size;
    /* Set at most one. With neither, a trainer takes what is free and a trace alone has no limit. */
    int64_t budget_bytes;
    double budget_share;       /* of `unconstrained_bytes`: 0.5 is half */
    int64_t host_budget_bytes; /* with 0, a trainer takes what is free and a trace has no limit */
    const char *policy;        /* see trainrt_policy_name; "auto" by default */
    const char *effort;        /* "low", "normal" or "high" */
    const trainrt_override *overrides;
    int32_t override_count;
    int64_t disk_budget_bytes; /* of a GPU's third tier; 0 as for the host */
    int64_t disk_write_bytes;  /* the most that one update may write to a disk; 0 for no limit */
} trainrt_plan_options;

typedef struct trainrt_plan_report {
    size_t size;
    int64_t budget_bytes;
    int64_t device_peak_bytes;
    int64_t host_peak_bytes;
    int64_t out_bytes; /* in one step */
    int64_t in_bytes;
    int64_t replays;
    double predicted_seconds;
    double bound_seconds; /* no plan with this order of ops is faster; 0 for a plan from a file */
    int64_t decision_count;
    int64_t disk_peak_bytes; /* like the host's, without the tensors that lie in their own files */
    int64_t read_bytes;      /* from the disk to the host, in one step */
    int64_t write_bytes;
    int64_t host_budget_bytes; /* both as the plan was asked for, or 0 for a plan from a file */
    int64_t disk_budget_bytes;
} trainrt_plan_report;

/* What a plan does with a tensor between two of its uses, and why. */
typedef struct trainrt_decision {
    size_t size;
    const char *tensor;
    int64_t bytes;
    trainrt_action action;
    const char *reason;
} trainrt_decision;

/* The policies, from index 0; NULL past the last. */
TRAINRT_API const char *trainrt_policy_name(int32_t index);
TRAINRT_API const char *trainrt_policy_summary(int32_t index);

TRAINRT_API trainrt_status trainrt_plan_create(const trainrt_trace *trace,
                                               const trainrt_plan_options *options, trainrt_plan **plan,
                                               trainrt_error *error);
/* Reads a plan, checks it against the trace and simulates it. */
TRAINRT_API trainrt_status trainrt_plan_load(const trainrt_trace *trace, const char *path,
                                             trainrt_plan **plan, trainrt_error *error);
TRAINRT_API trainrt_status trainrt_plan_save(const trainrt_plan *plan, const char *path,
                                             trainrt_error *error);
TRAINRT_API trainrt_status trainrt_plan_describe(const trainrt_plan *plan, trainrt_plan_report *report,
                                                 trainrt_error *error);
TRAINRT_API trainrt_status trainrt_plan_decision(const trainrt_plan *plan, const trainrt_trace *trace,
                                                 int64_t index, trainrt_decision *decision,
                                                 trainrt_error *error);
TRAINRT_API void trainrt_plan_destroy(trainrt_plan *plan);

/* ---- Building a trace ----
 *
 * A builder remembers its first error, after which every call returns -1, and trainrt_trace_builder_finish
 * reports it. Tensors and ops are numbered from 0 in the order in which they are added. */

typedef struct trainrt_trace_builder trainrt_trace_builder;

typedef struct trainrt_trace_options {
    size_t size;
    const char *name;
    int64_t alignment;      /* divides every offset in a plan; 256 by default */
    double out_bytes_per_s; /* the link to the host, which inputs and swapping need; both 0 for none */
    double in_bytes_per_s;
    double latency_seconds; /* of each copy */
    int32_t half_duplex;    /* not 0: the two directions take turns */
    double
        disk_read_bytes_per_s; /* a disk below the host, whose reads and writes take turns; both 0 for none */
    double disk_write_bytes_per_s;
    double compute_seconds_per_byte; /* that a copy out or in takes from compute */
    int32_t host_is_disk;            /* not 0: the host tier is a file, so a copy out wears a disk */
} trainrt_trace_options;

typedef struct trainrt_tensor_entry {
    size_t size;
    const char *name;
    int64_t bytes;
    /* An input starts on the host. An activation, a gradient or an output is written by one op. */
    trainrt_kind kind;
    int32_t constant; /* not 0: state that nothing ever updates */
    /* Not 0: constant state that is read in place from a file. That is its home in the slowest tier, where it
     * takes no room of the budget and is never written. */
    int32_t in_file;
} trainrt_tensor_entry;

typedef struct trainrt_op_entry {
    size_t size;
    const char *name;
    double seconds;
    const int32_t *reads;   /* the tensors that it needs and leaves alone */
    const int32_t *writes;  /* that it creates */
    const int32_t *updates; /* that it changes where they lie */
    const int32_t *inplace; /* pairs of a written tensor and a read one whose place it may take */
    int32_t read_count;
    int32_t write_count;
    int32_t update_count;
    int32_t inplace_count; /* of pairs */
    int64_t workspace_bytes;
    const char *layer; /* these three are optional labels, as in trainrt_op_report */
    const char *op_class;
    const char *phase;
    double flops; /* for reports; 0 if not known */
    int32_t once; /* not 0: no plan replays it */
} trainrt_op_entry;

/* `options` may be NULL. */
TRAINRT_API trainrt_status trainrt_trace_builder_create(const trainrt_trace_options *options,
                                                        trainrt_trace_builder **builder,
                                                        trainrt_error *error);
TRAINRT_API int32_t trainrt_trace_builder_tensor(trainrt_trace_builder *builder,
                                                 const trainrt_tensor_entry *tensor);
/* Add the ops in an order that works. */
TRAINRT_API int32_t trainrt_trace_builder_op(trainrt_trace_builder *builder, const trainrt_op_entry *op);
/* Checks the trace and hands it over. After that the builder can only be destroyed. */
TRAINRT_API trainrt_status trainrt_trace_builder_finish(trainrt_trace_builder *builder, trainrt_trace **trace,
                                                        trainrt_error *error);
TRAINRT_API void trainrt_trace_builder_destroy(trainrt_trace_builder *builder);

/* A tensor of any trace. Its name lasts as long as the trace. */
TRAINRT_API trainrt_status trainrt_trace_tensor(const trainrt_trace *trace, int64_t index,
                                                trainrt_tensor_entry *tensor, trainrt_error *error);

/* ---- Carrying out a plan ----
 *
 * A runner is a plan as a list of tasks with every address resolved, for memory and kernels of your own. You
 * provide a block of bytes for each tier: the arena, the host and, if the trace has one, the disk. A tensor's
 * home is where it lies between steps. Put state and inputs at their homes, and do the tasks in order. That
 * is one training step. It leaves state at the same homes, and outputs at theirs. */

typedef struct trainrt_runner trainrt_runner;

typedef enum trainrt_task_kind {
    TRAINRT_RUN = 0,
    TRAINRT_COPY_OUT = 1, /* from the arena to the host */
    TRAINRT_COPY_IN = 2,
    TRAINRT_COPY_WRITE = 3, /* from the host to the disk */
    TRAINRT_COPY_READ = 4,
} trainrt_task_kind;

typedef struct trainrt_place {
    int32_t tensor;
    int64_t at; /* an offset in the arena */
} trainrt_place;

/* One run of an op, or one copy of a tensor. Its name and arrays last as long as the runner. */
typedef struct trainrt_task {
    size_t size;
    trainrt_task_kind kind;
    int32_t index;    /* in the trace, of the op that is run or the tensor that is copied */
    const char *name; /* likewise */
    int64_t arena_at; /* a copy's bytes, or a run's workspace */
    int64_t host_at;
    int64_t bytes;
    const trainrt_place *reads; /* a run's operands, in the order of the op's own lists */
    const trainrt_place *writes;
    const trainrt_place *updates;
    int32_t read_count;
    int32_t write_count;
    int32_t update_count;
    int32_t is_replay; /* not 0: the op has already run in this step */
    /* To overlap copies with compute, put each task on its queue, and have every queue keep the list's order.
     * For each queue, `waits` has the number of a task that must have ended before this one starts, or -1. */
    const int32_t *waits;
    int32_t queue_count; /* the length of `waits`, which is the same in every task */
    int32_t queue;       /* the number of the kind, but that reads share the queue of writes */
    int32_t number;      /* the task's index in the list */
    int64_t disk_at;
} trainrt_task;

typedef struct trainrt_runner_report {
    size_t size;
    int64_t arena_bytes; /* no more than the plan's budget */
    int64_t host_bytes;
    int64_t task_count;
    int64_t disk_bytes;
} trainrt_runner_report;

/* A tensor's offsets between steps, with -1 where it has no copy. State can have copies in several tiers, and
 * then all must be filled. That holds for a tensor that the trace calls `in_file` too. */
typedef struct trainrt_home {
    size_t size;
    int64_t arena_at;
    int64_t host_at;
    int64_t disk_at;
} trainrt_home;

/* Does one task, which has ended when it returns. */
typedef trainrt_status trainrt_task_handler(void *context, const trainrt_task *task, trainrt_error *error);

typedef struct trainrt_execute_options {
    size_t size;
    trainrt_task_handler *handler;
    void *context;
    /* Not 0: each queue of copies has a thread of the library's, and overlaps with the runs, which stay
     * on the caller's. Otherwise all tasks are done in order on the caller's thread. */
    int32_t overlaps;
} trainrt_execute_options;

/* Checks the plan against the trace. Neither is needed afterwards. */
TRAINRT_API trainrt_status trainrt_runner_create(const trainrt_trace *trace, const trainrt_plan *plan,
                                                 trainrt_runner **runner, trainrt_error *error);
TRAINRT_API void trainrt_runner_destroy(trainrt_runner *runner);
TRAINRT_API trainrt_status trainrt_runner_describe(const trainrt_runner *runner,
                                                   trainrt_runner_report *report, trainrt_error *error);
/* Only state, inputs and outputs have a home. An output lasts there until the next step. */
TRAINRT_API trainrt_status trainrt_runner_home(const trainrt_runner *runner, int32_t tensor,
                                               trainrt_home *home, trainrt_error *error);
/* The tasks one by one, from number 0, for a caller that issues them itself. */
TRAINRT_API trainrt_status trainrt_runner_task(const trainrt_runner *runner, int64_t number,
                                               trainrt_task *task, trainrt_error *error);
/* Passes every task of one step to the handler. After a failure no more start, and state is part-way through
 * the step. It returns when all that started have ended. */
TRAINRT_API trainrt_status trainrt_runner_execute(trainrt_runner *runner,
                                                  const trainrt_execute_options *options,
                                                  trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
