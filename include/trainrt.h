/* trainrt: training under a hard memory budget.
 *
 * There are two ways in, and this header includes both.
 * - Build a graph of a model's forward pass (trainrt_graph.h), make a trainer from it (below), write the
 *   inputs and take steps.
 * - Or describe a step of your own as a trace, and carry out the planner's plan with your own memory and
 *   kernels (trainrt_planner.h).
 *
 * trainrt_job.h runs a whole job as the command does, trainrt_files.h reads frozen weights in place, and
 * trainrt_dlpack.h adds DLPack tensors. docs/library.md teaches all of it.
 *
 * Conventions:
 * - A call that can fail returns a status and, if `error` is not NULL, fills it with the cause. The library
 *   never prints, exits or aborts on bad input.
 * - An object belongs to its creator, and is used by one thread at a time. Different objects may be used in
 *   different threads at once. Every `_destroy` takes NULL.
 * - A struct that begins with `size` can grow. Zero it and set `size` to its sizeof; zero means the default.
 * - Strings and arrays that are passed in are copied, or not needed after the call.
 * - A callback fails by returning a status, which the call passes on, and may write the message of the
 *   `error` that it is given. It must not throw, jump out or destroy the object that calls it, and cannot
 *   make that object step, read or write.
 * - After a fork, a trainer stays the parent's. The child gets neither its memory nor its swap file. It can
 *   describe and destroy the trainer, and other calls are TRAINRT_INVALID. A child that is forked within a
 *   callback must not return from it.
 * - Sizes are in bytes and times in seconds. */
#ifndef TRAINRT_H
#define TRAINRT_H

#include "trainrt_base.h"
#include "trainrt_graph.h"
#include "trainrt_planner.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Devices ---- */

typedef enum trainrt_log_level { TRAINRT_NOTE = 0, TRAINRT_WARNING = 1 } trainrt_log_level;
/* Called on the thread that called the library, with one sentence. */
typedef void trainrt_log(void *context, trainrt_log_level level, const char *message);

typedef struct trainrt_device_options {
    size_t size;
    const char *name;        /* "auto", "cuda", "cuda:N", "cpu" or "ref" */
    int32_t threads;         /* cpu: by default OMP_NUM_THREADS, or one for each core that it may use */
    int32_t allow_tf32;      /* cuda: not 0 lets f32 products round their operands to TF32 */
    const char *swap_folder; /* cpu: by default the first on a disk of $TMPDIR, /var/tmp and /tmp */
    double link_bytes_per_s; /* cpu: a cap on the speed of swapping */
    trainrt_log *log;
    void *log_context;
    int32_t cuda_graph; /* cuda: not 0 captures each plan's step once, and replays it as a CUDA graph */
} trainrt_device_options;

typedef enum trainrt_verdict { TRAINRT_MEASURED = 0, TRAINRT_PASSED = 1, TRAINRT_FAILED = 2 } trainrt_verdict;

/* One line of a device's check. Its strings last only for the handler's call. */
typedef struct trainrt_finding {
    size_t size;
    const char *name; /* such as "ops_f32" or "link_in"; docs/gpu.md lists them */
    trainrt_verdict verdict;
    double value;
    const char *text; /* for people */
} trainrt_finding;

typedef void trainrt_finding_handler(void *context, const trainrt_finding *finding);

/* Tests a device: every op against "ref", the same bits under budgets, the speed of its link, and how much of
 * a copy hides behind compute. It takes seconds and a few hundred MiB. A test that fails is a finding; the
 * call itself fails only if the device cannot be used at all. `options` may be NULL. */
TRAINRT_API trainrt_status trainrt_device_check(const trainrt_device_options *options,
                                                trainrt_finding_handler *handler, void *context,
                                                trainrt_error *error);

/* ---- Trainers ----
 *
 * A trainer owns the device, the arena and the state. Its first two steps are timed op by op, after which it
 * plans again. No plan changes a result. */

typedef struct trainrt_trainer trainrt_trainer;

/* How far a long call has come. `stage` lasts only for the handler's call. */
typedef struct trainrt_progress {
    size_t size;
    /* "compile" counts programs, "plan" and "start" go from 0 to 1, "step" counts steps, and "save" and
     * "load" count tensors. "plan" comes again after profiled steps. Later releases may add stages. */
    const char *stage;
    int64_t done;
    int64_t total; /* 0 if it is not known */
} trainrt_progress;

/* Called on the thread that called the library. */
typedef void trainrt_progress_handler(void *context, const trainrt_progress *progress);

typedef struct trainrt_trainer_options {
    size_t size;
    const trainrt_device_options *device; /* may be NULL, as may `planning` */
    const trainrt_plan_options *planning;
    const char *plan_path; /* a saved plan to run as it is; its budget counts unless `planning` sets one */

    /* The optimizers follow PyTorch's formulas. Settings, with their defaults:
     *   "adamw"  lr (1e-3), weight_decay (0.01), beta1 (0.9), beta2 (0.999), epsilon (1e-8)
     *   "adamw-8bit"  the same, with the moments of a weight of 4,096 elements or more in 8 bits
     *   "sgd"    lr (1e-3), weight_decay (0), momentum (0.9)
     *   all      clip (0: off), the largest global norm of the gradients */
    const char *optimizer;
    const trainrt_setting *optimizer_settings;
    int32_t optimizer_setting_count;

    /* The learning-rate schedule. The rate rises in a line over `warmup_steps`. Then it is "constant", or
     * with "cosine" falls toward 0 at `total_steps`. */
    const char *schedule;
    int64_t warmup_steps;
    int64_t total_steps;

    uint64_t seed;
    trainrt_dtype dtype;       /* of activations, f32 or bf16 */
    int32_t evaluates;         /* not 0: also plan for trainrt_trainer_evaluate */
    int64_t slice_limit_bytes; /* larger tensors are cut into slices; 64 MiB, or more in a huge model */
    int32_t measures_link;     /* not 0: profiling times the link even if the plan has no use for it */
    int32_t accumulates; /* not 0: also plan for trainrt_trainer_accumulate, and keep sums of gradients */
    /* Not 0: no optimizer and no steps; the trace and the plan are the evaluation's. */
    int32_t evaluates_only;

    trainrt_progress_handler *progress;
    void *progress_context;

    const struct trainrt_machine *machine; /* plan for it in place of the device; see trainrt_study.h */

    trainrt_dtype state_dtype; /* of trained weights, sums of gradients and moments: f32 or bf16 */

    /* Not 0: every update has this many micro-batches, all but the last of which go to
     * trainrt_trainer_accumulate, and it is planned as a whole. Under a tight budget, micro-batches then wait
     * until a group of them is full, and with clipping an update may wait for the next step. That changes no
     * result, but it has three rules:
     * - Between an update's first micro-batch and its step, only inputs can be used.
     * - A step's outputs are those of its last micro-batch, and last until state is next used.
     * - Sums of gradients may not be among the named tensors. */
    int64_t micro_batches;
} trainrt_trainer_options;

typedef struct trainrt_trainer_report {
    size_t size;
    const char *device;             /* "cpu", "cuda:0" or "ref" */
    const char *device_description; /* for people */
    const char *host_description;   /* where swapped tensors go, for people */
    int32_t swaps_to_disk;
    int32_t profiled; /* not 0: the trace's times are measured, and no longer estimates */
    int64_t parameter_count;
    int64_t budget_bytes;   /* without a limit, the size of the arena */
    int64_t arena_bytes;    /* no more than the budget */
    int64_t host_bytes;     /* of the tier that tensors are swapped to */
    int64_t headroom_bytes; /* device memory outside the arena that is left for the driver and libraries */
    int64_t steps;          /* taken so far */
    double
        accumulation_seconds; /* predicted for what each trainrt_trainer_accumulate adds to the step's plan */
    double update_seconds;    /* predicted for all the programs of an update */
    int64_t group_size;       /* the micro-batches that a program runs together */
    int32_t updates_late;     /* not 0: an update runs within the next step's first group */
    int32_t program_count;    /* that make up an update: 1 or 2 */
    int64_t unconstrained_bytes; /* the peak of one micro-batch with nothing swapped, of which a budget's
                                    share is taken */
} trainrt_trainer_report;

/* One of the programs of an update. Its trace and its plan last as trainrt_trainer_trace's does. */
typedef struct trainrt_program_report {
    size_t size;
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    int64_t runs; /* in one update; without the option `micro_batches`, each program counts once */
} trainrt_program_report;

typedef struct trainrt_step_report {
    size_t size;
    int64_t step; /* counted from 1 */
    double loss;
    double learning_rate;
    double seconds;    /* without the time to plan again */
    int32_t profiling; /* not 0: one of the first steps, which ran under a plan made from estimates */
    int32_t replanned; /* not 0: later steps run under a new plan */
} trainrt_step_report;

typedef struct trainrt_tensor_report {
    size_t size;
    const char *name;
    trainrt_kind kind;
    trainrt_dtype dtype;
    trainrt_shape shape;
    int64_t bytes;
} trainrt_tensor_report;

/* Differentiates the graph, adds the optimizer and plans the step, but allocates no tensor. The graph is not
 * needed afterwards. `options` may be NULL. */
TRAINRT_API trainrt_status trainrt_trainer_create(const trainrt_graph *graph,
                                                  const trainrt_trainer_options *options,
                                                  trainrt_trainer **trainer, trainrt_error *error);
TRAINRT_API void trainrt_trainer_destroy(trainrt_trainer *trainer);
TRAINRT_API trainrt_status trainrt_trainer_describe(const trainrt_trainer *trainer,
                                                    trainrt_trainer_report *report, trainrt_error *error);
/* The trace and the plan of the program that updates the weights. They belong to the trainer, and last until
 * its next step. */
TRAINRT_API const trainrt_trace *trainrt_trainer_trace(const trainrt_trainer *trainer);
TRAINRT_API const trainrt_plan *trainrt_trainer_plan(const trainrt_trainer *trainer);
/* Program 0 is that one. Program 1, if there is one, only adds to the sums of gradients. */
TRAINRT_API trainrt_status trainrt_trainer_program(const trainrt_trainer *trainer, int32_t index,
                                                   trainrt_program_report *report, trainrt_error *error);

/* Allocates the arena and initializes the state. The calls below do so themselves if need be. */
TRAINRT_API trainrt_status trainrt_trainer_start(trainrt_trainer *trainer, trainrt_error *error);

/* The named tensors: inputs, state and outputs. An optimizer's state is named after its parameter, with
 * ".exp_avg", ".exp_avg_sq" or ".momentum_buffer" added, or ".moments" for both in 8 bits. A sum of gradients
 * has ".grad_sum" added, and its kind is TRAINRT_GRADIENT. A report gives the dtype in which the tensor is
 * stored, read and written. */
TRAINRT_API int32_t trainrt_trainer_tensor_count(const trainrt_trainer *trainer);
TRAINRT_API trainrt_status trainrt_trainer_tensor(const trainrt_trainer *trainer, int32_t index,
                                                  trainrt_tensor_report *report, trainrt_error *error);
TRAINRT_API trainrt_status trainrt_trainer_find(const trainrt_trainer *trainer, const char *name,
                                                trainrt_tensor_report *report, trainrt_error *error);

/* Copy whole elements of a named tensor, from `offset_bytes` on, so that a large one can be streamed. An
 * input keeps its value until it is written again; ids and targets beyond their table are refused. An output
 * can be read until the next step or evaluation. */
TRAINRT_API trainrt_status trainrt_trainer_write(trainrt_trainer *trainer, const char *name,
                                                 int64_t offset_bytes, const void *data, int64_t bytes,
                                                 trainrt_error *error);
TRAINRT_API trainrt_status trainrt_trainer_read(trainrt_trainer *trainer, const char *name,
                                                int64_t offset_bytes, void *data, int64_t bytes,
                                                trainrt_error *error);

/* Adds the gradient of the present inputs to the next step's, so that a batch can come in micro-batches.
 * `share` is this one's weight in the batch: for a mean loss, its counted targets over those of the batch.
 * The step takes the last micro-batch, with the share that remains of 1, and reports the batch's loss. */
TRAINRT_API trainrt_status trainrt_trainer_accumulate(trainrt_trainer *trainer, double share,
                                                      trainrt_error *error);
/* One training step, which ends with an update of the weights. `report` may be NULL. After a failure of I/O,
 * the device or a kernel, the trainer can only be destroyed. */
TRAINRT_API trainrt_status trainrt_trainer_step(trainrt_trainer *trainer, trainrt_step_report *report,
                                                trainrt_error *error);
/* The forward pass without dropout and with running statistics. It changes no state. Read the outputs. */
TRAINRT_API trainrt_status trainrt_trainer_evaluate(trainrt_trainer *trainer, trainrt_error *error);

#define TRAINRT_HASH_TEXT_BYTES 33

/* A hash of all weights, buffers and optimizer state, as 32 hexadecimal digits. Of the weights in the base
 * (trainrt_files.h), only the names count. */
TRAINRT_API trainrt_status trainrt_trainer_state_hash(trainrt_trainer *trainer,
                                                      char text[TRAINRT_HASH_TEXT_BYTES],
                                                      trainrt_error *error);

/* ---- Checkpoints ----
 *
 * A checkpoint is one file with a trainer's weights, buffers, optimizer state and count of steps. A trainer
 * with the same tensors and dtypes can load it under any budget, policy and device. The seed, the
 * learning-rate schedule and the position in the data are the caller's, who can keep them in the note. So are
 * the weights in the base (trainrt_files.h), which the trainer must have before it loads. docs/checkpoints.md
 * describes the file. */

/* Room for any note and the zero that ends it. */
#define TRAINRT_CHECKPOINT_NOTE_BYTES (1 << 20)

typedef struct trainrt_save_options {
    size_t size;
    const char *note;        /* any text */
    int32_t requires_finite; /* not 0: state with an infinity or a NaN is TRAINRT_INVALID */
} trainrt_save_options;

/* Replaces `path` atomically and durably. A failure harms neither the trainer nor an older file. It is
 * refused between trainrt_trainer_accumulate and the step. `options` may be NULL. */
TRAINRT_API trainrt_status trainrt_trainer_save(trainrt_trainer *trainer, const char *path,
                                                const trainrt_save_options *options, trainrt_error *error);
/* Verifies the whole file first, so one that is damaged, cut off or of another model or base is
 * TRAINRT_INVALID and changes nothing. After a failure while copying, the trainer can only be destroyed. A
 * trainer that only evaluates passes over the optimizer's state. */
TRAINRT_API trainrt_status trainrt_trainer_load(trainrt_trainer *trainer, const char *path,
                                                trainrt_error *error);
/* Copies the note, which must fit. It verifies the file's length and all but the tensors' contents. */
TRAINRT_API trainrt_status trainrt_checkpoint_note(const char *path, char *note, int64_t capacity_bytes,
                                                   trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
