/* trainrt's studies: planning for machines that are not here, and looking into a plan.
 *
 * The conventions are those of trainrt.h. docs/studies.md describes the estimates and the machine file. */
#ifndef TRAINRT_STUDY_H
#define TRAINRT_STUDY_H

#include "trainrt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Machines ----
 *
 * A machine is a device's figures without the device. A trainer whose options name one is built and planned
 * for it, with its memory, its host and its disk as the default budgets, and cannot be started. */

typedef struct trainrt_machine trainrt_machine;

/* Its strings last as long as the machine. A figure that is not known is 0. */
typedef struct trainrt_machine_report {
    size_t size;
    const char *name;
    const char *description;
    int64_t memory_bytes;
    double f32_flops_per_s; /* all speeds are peaks, and these three are at the present clock */
    double tf32_flops_per_s;
    double bf16_flops_per_s;
    double memory_bytes_per_s;
    double out_bytes_per_s;
    double in_bytes_per_s;
    double full_clock_hz;
    double idle_watts;    /* while the cores wait */
    double busy_watts;    /* while they compute, at the present clock */
    int64_t timing_count; /* of ops that were measured on it */
    int64_t host_bytes;   /* 0 for no limit */
    double host_memory_bytes_per_s;
    int64_t disk_bytes;           /* likewise */
    double disk_read_bytes_per_s; /* 0 if it has no disk */
    double disk_write_bytes_per_s;
} trainrt_machine_report;

/* The built-in machines, from index 0; NULL past the last. */
TRAINRT_API const char *trainrt_machine_name(int32_t index);
/* `name` is that of a built-in machine, or else the path of a machine file. */
TRAINRT_API trainrt_status trainrt_machine_load(const char *name, trainrt_machine **machine,
                                                trainrt_error *error);
/* A device of this computer, with rough figures until it is calibrated. `options` may be NULL. */
TRAINRT_API trainrt_status trainrt_machine_create(const trainrt_device_options *options,
                                                  trainrt_machine **machine, trainrt_error *error);
/* Adds the times of the ops of a trainer that has been profiled on the machine's device, and takes the speed
 * of its link if the trainer has the option `measures_link`. Ops are then estimated from the most alike. */
TRAINRT_API trainrt_status trainrt_machine_calibrate(trainrt_machine *machine, const trainrt_trainer *trainer,
                                                     trainrt_error *error);
/* Runs the cores at a share of their full clock, from 0.01 to 2. It changes estimates, and never a device. */
TRAINRT_API trainrt_status trainrt_machine_set_clock(trainrt_machine *machine, double share,
                                                     trainrt_error *error);
TRAINRT_API trainrt_status trainrt_machine_describe(const trainrt_machine *machine,
                                                    trainrt_machine_report *report, trainrt_error *error);
/* The file holds the figures of the full clock. */
TRAINRT_API trainrt_status trainrt_machine_save(const trainrt_machine *machine, const char *path,
                                                trainrt_error *error);
TRAINRT_API void trainrt_machine_destroy(trainrt_machine *machine);

/* ---- Studies ----
 *
 * A study lays a plan out in time: when each step runs, where each tensor lies, and what becomes of it. Times
 * count from the start of the training step. It borrows the trace and the plan, which must outlast it. */

typedef struct trainrt_study trainrt_study;

typedef enum trainrt_queue {
    TRAINRT_QUEUE_COMPUTE = 0,
    TRAINRT_QUEUE_OUT = 1,
    TRAINRT_QUEUE_IN = 2,
    TRAINRT_QUEUE_DISK = 3, /* reads and writes, which take turns */
} trainrt_queue;

typedef struct trainrt_study_report {
    size_t size;
    int64_t span_count;
    int64_t block_count;
    int64_t peak_op; /* at which the need without a budget peaks */
    double flops;    /* the sum over the ops, without replays */
    /* The predicted step is the trace's compute and these two. */
    double replay_seconds;
    double stall_seconds;
    double out_seconds; /* for which each direction of the link is busy */
    double in_seconds;
    double measured_seconds; /* of the step that was timed; 0 if none was */
    double disk_seconds;     /* for which the disk is busy */
    /* Two parts of `stall_seconds`: while what compute waits for is held up by the disk, and while the
     * processor is itself copying. */
    double disk_stall_seconds;
    double copying_stall_seconds;
} trainrt_study_report;

/* One step of the plan, on its queue. */
typedef struct trainrt_span {
    size_t size;
    trainrt_queue queue;
    int32_t is_replay;
    int64_t index;   /* of the op that is run, or of the tensor that is copied */
    int64_t awaited; /* the span on another queue whose end this one waits for; -1 if it does not wait */
    double start_seconds;
    double end_seconds;
    double measured_start_seconds; /* both 0 if no step was timed */
    double measured_end_seconds;
    int32_t is_write; /* not 0: a copy to the disk */
} trainrt_span;

/* One stay of a tensor or a workspace in the arena. Blocks that overlap in time do not overlap in bytes. */
typedef struct trainrt_block {
    size_t size;
    int64_t tensor; /* -1 for a workspace */
    int64_t span;   /* that fills it; -1 for state that is there from the start */
    int64_t offset_bytes;
    int64_t bytes;
    double start_seconds;
    double end_seconds;
    trainrt_action action; /* how the tensor comes back after this stay, or else how it came back for it */
} trainrt_block;

/* What becomes of a tensor in the whole step. Its strings last as long as the trace and the plan. */
typedef struct trainrt_tensor_story {
    size_t size;
    const char *name;
    const char *layer;  /* of the first op that uses it; may be "" */
    const char *reason; /* for `action`; "" if there was nothing to decide, or the plan is from a file */
    trainrt_kind kind;
    trainrt_action action; /* the first that is not to keep it */
    int64_t bytes;
    int64_t first_op; /* without a budget it is live from this op to that one; both -1 if it never is */
    int64_t last_op;
    int64_t copies_out;
    int64_t copies_in;
    int64_t replays;
    const char *tier; /* the slowest that it waits in: "device", "host", "disk", or "file" for its own */
    int64_t reads;    /* from the disk to the host */
    int64_t writes;
} trainrt_tensor_story;

typedef struct trainrt_op_cost {
    size_t size;
    double flops;          /* 0 if the trace does not say. An op without products counts one an element */
    int64_t traffic_bytes; /* of one pass over its operands */
    int64_t workspace_bytes;
    int64_t runs;
    double measured_seconds; /* the mean of its runs in the step that was timed, or 0 */
} trainrt_op_cost;

TRAINRT_API trainrt_status trainrt_study_create(const trainrt_trace *trace, const trainrt_plan *plan,
                                                trainrt_study **study, trainrt_error *error);
/* The study of a trainer's step, with the measured times of the latest step that was timed under its present
 * plan. Destroy it before the trainer's next step. */
TRAINRT_API trainrt_status trainrt_trainer_study(const trainrt_trainer *trainer, trainrt_study **study,
                                                 trainrt_error *error);
/* Has the next step timed task by task, as the first two are. It changes neither the plan nor a result. */
TRAINRT_API trainrt_status trainrt_trainer_time_next_step(trainrt_trainer *trainer, trainrt_error *error);
TRAINRT_API void trainrt_study_destroy(trainrt_study *study);

TRAINRT_API trainrt_status trainrt_study_describe(const trainrt_study *study, trainrt_study_report *report,
                                                  trainrt_error *error);
/* Each counts from index 0. Spans are in the plan's order, and tensors and ops in the trace's. */
TRAINRT_API trainrt_status trainrt_study_span(const trainrt_study *study, int64_t index, trainrt_span *span,
                                              trainrt_error *error);
TRAINRT_API trainrt_status trainrt_study_block(const trainrt_study *study, int64_t index,
                                               trainrt_block *block, trainrt_error *error);
TRAINRT_API trainrt_status trainrt_study_tensor(const trainrt_study *study, int64_t index,
                                                trainrt_tensor_story *story, trainrt_error *error);
TRAINRT_API trainrt_status trainrt_study_op(const trainrt_study *study, int64_t index, trainrt_op_cost *cost,
                                            trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
