/* trainrt: training under a hard memory budget.
 *
 * Build a graph of a model's forward pass, make a trainer from it, write inputs and step. Or load a trace
 * and ask the planner alone for a plan.
 *
 * Conventions:
 * - A call that can fail returns a status and, if `error` is not NULL, fills it with the cause. The library
 *   never prints, exits or aborts on bad input.
 * - An object belongs to its creator, and is used by one thread at a time. Every `_destroy` takes NULL.
 * - A struct that begins with `size` can grow. Zero it and set `size` to its sizeof; zero means the default.
 * - Strings and arrays that are passed in are copied, or not needed after the call.
 * - Sizes are in bytes and times in seconds. */
#ifndef TRAINRT_H
#define TRAINRT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TRAINRT_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum trainrt_status {
    TRAINRT_OK = 0,
    TRAINRT_INVALID = 1,       /* a bad argument or file */
    TRAINRT_DOES_NOT_FIT = 2,  /* no plan within the budgets */
    TRAINRT_OUT_OF_MEMORY = 3, /* the system refused an allocation */
    TRAINRT_IO_ERROR = 4,
    TRAINRT_DEVICE_ERROR = 5,
    TRAINRT_INTERNAL_ERROR = 6, /* a bug in trainrt */
} trainrt_status;

typedef struct trainrt_error {
    trainrt_status status;
    int64_t working_budget_bytes; /* with TRAINRT_DOES_NOT_FIT: a budget that works, or 0 if none is known */
    char message[1024];
} trainrt_error;

/* ---- Tensors ---- */

/* The first three kinds are state, which outlives a step. */
typedef enum trainrt_kind {
    TRAINRT_PARAMETER = 0,
    TRAINRT_OPTIMIZER = 1,
    TRAINRT_BUFFER = 2,
    TRAINRT_INPUT = 3,
    TRAINRT_ACTIVATION = 4,
    TRAINRT_GRADIENT = 5,
    TRAINRT_OUTPUT = 6,
} trainrt_kind;

typedef enum trainrt_dtype {
    TRAINRT_F32 = 0,
    TRAINRT_BF16 = 1,
    TRAINRT_I32 = 2,
    TRAINRT_U8 = 3,
    TRAINRT_F64 = 4,
} trainrt_dtype;

#define TRAINRT_MAX_RANK 6

/* Tensors are dense, and the last axis is contiguous. A scalar has the shape {1}. */
typedef struct trainrt_shape {
    int32_t rank;
    int64_t dims[TRAINRT_MAX_RANK];
} trainrt_shape;

/* A number chosen by name. A name that does not apply is an error. */
typedef struct trainrt_setting {
    const char *name;
    double value;
} trainrt_setting;

/* A size without a limit. */
#define TRAINRT_UNLIMITED INT64_MAX

/* Such as "0.1.0". */
TRAINRT_API const char *trainrt_version(void);

/* ---- Graphs ----
 *
 * A graph is a model's forward pass. It holds shapes and no data. It remembers its first error, after which
 * every call returns 0, so a model is built without checks and trainrt_graph_status is asked once. */

typedef struct trainrt_graph trainrt_graph;
/* A tensor of one graph. 0 is no tensor. */
typedef uint64_t trainrt_value;

typedef enum trainrt_distribution {
    TRAINRT_CONSTANT = 0, /* every element is `scale` */
    TRAINRT_UNIFORM = 1,  /* between -`scale` and `scale` */
    TRAINRT_NORMAL = 2,   /* with the standard deviation `scale` */
} trainrt_distribution;

/* First values depend only on the trainer's seed, the tensor's name and the element's index. */
typedef struct trainrt_state_options {
    size_t size;
    trainrt_distribution distribution;
    int32_t frozen; /* not 0: a parameter that training leaves alone */
    double scale;
} trainrt_state_options;

TRAINRT_API trainrt_status trainrt_graph_create(trainrt_graph **graph, trainrt_error *error);
TRAINRT_API void trainrt_graph_destroy(trainrt_graph *graph);
TRAINRT_API trainrt_status trainrt_graph_status(const trainrt_graph *graph, trainrt_error *error);

/* Inputs (f32 or i32), parameters, buffers (both f32) and outputs have names that are unique in the graph.
 * The first axis of the first input is the batch. */
TRAINRT_API trainrt_value trainrt_graph_input(trainrt_graph *graph, const char *name, trainrt_dtype dtype,
                                              const trainrt_shape *shape);
TRAINRT_API trainrt_value trainrt_graph_parameter(trainrt_graph *graph, const char *name,
                                                  const trainrt_shape *shape,
                                                  const trainrt_state_options *options);
TRAINRT_API trainrt_value trainrt_graph_buffer(trainrt_graph *graph, const char *name,
                                               const trainrt_shape *shape,
                                               const trainrt_state_options *options);

/* Applies an op and returns its first result. `name` is a module path such as "h.0.attn", for plans and
 * messages. An input in [brackets] may be 0 or left off. Images are N x H x W x C.
 *
 *   op                    inputs                                   settings (default)
 *   add, multiply         a, b
 *   scale                 x                                        factor
 *   relu, silu            x
 *   sigmoid, tanh         x
 *   gelu                  x                                        exact (0: the tanh form)
 *   dropout               x                                        probability (0)
 *   concat                any number, joined along the last axis
 *   slice                 x, cut along the last axis               start (0), count
 *   broadcast             x, [residual]; repeats all of x, along   count
 *                         a new first axis or to fill the residual
 *   linear                x, weight O x I, [bias], [residual]
 *   conv2d                x, weight O x KH x KW x I, [bias]        stride (1), padding (0), padding_width
 *                                                                  (as `padding`)
 *   conv_transpose2d      x, weight I x KH x KW x O, [bias]        stride (1), padding (0)
 *   max_pool              x                                        window, stride (1), padding (0)
 *   average_pool          x; the padding counts, as zeros          window, stride (1), padding (0)
 *   global_average_pool   x, which becomes N x C
 *   layer_norm            x, scale, bias                           epsilon (1e-5)
 *   rms_norm              x, scale                                 epsilon (1e-6)
 *   batch_norm            x, scale, bias, mean and variance        epsilon (1e-5), momentum (0.1), relu (0),
 *                         (two buffers), [residual]                which follows the residual
 *   embedding             ids, table V x C, [residual]
 *   positions             ids; gives 0, 1, 2... along its last axis
 *   rotary                B x S x C; turns the two halves of each  heads, theta (10000), factor (1), and for
 *                         head by the position                     Llama 3's scaling original_context,
 *                                                                  low_factor (1), high_factor (4)
 *   attention             B x S x C: all heads' queries, then      heads, key_heads (as `heads`), causal (0),
 *                         keys, then values                        sliding_window (0: none), probability (0)
 *   lstm                  B x S x I, input weight 4H x I, hidden
 *                         weight 4H x H, [bias], [bias]; gives
 *                         B x S x H from a zero state, as PyTorch
 *   cross_entropy         logits, targets
 *   linear_cross_entropy  x, weight V x C, targets, [bias]; never holds all the logits
 *
 * A residual is added to the result. Both losses ignore negative targets and have three scalar results: the
 * mean loss, the number of right guesses and the number of targets. */
TRAINRT_API trainrt_value trainrt_graph_apply(trainrt_graph *graph, const char *op, const char *name,
                                              const trainrt_value *inputs, int32_t input_count,
                                              const trainrt_setting *settings, int32_t setting_count);
/* Another result of the op that made `value`. */
TRAINRT_API trainrt_value trainrt_graph_result(trainrt_graph *graph, trainrt_value value, int32_t index);
/* The same elements under another shape. It costs nothing. */
TRAINRT_API trainrt_value trainrt_graph_reshape(trainrt_graph *graph, trainrt_value value,
                                                const trainrt_shape *shape);
/* All zero if `value` is not one of the graph's. */
TRAINRT_API trainrt_shape trainrt_graph_shape(const trainrt_graph *graph, trainrt_value value);

/* Makes the result of an op readable after a step or an evaluation. */
TRAINRT_API void trainrt_graph_output(trainrt_graph *graph, const char *name, trainrt_value value);
/* Names the scalar that training lowers. It is also the output "loss". */
TRAINRT_API void trainrt_graph_loss(trainrt_graph *graph, trainrt_value value);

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
    int64_t largest_op_bytes;                  /* the smallest budget that works when swapping is allowed */
    const char *largest_op;
    double compute_seconds; /* the sum over the ops */
    double out_bytes_per_s; /* both 0 without a link */
    double in_bytes_per_s;
} trainrt_trace_report;

TRAINRT_API trainrt_status trainrt_trace_load(const char *path, trainrt_trace **trace, trainrt_error *error);
TRAINRT_API trainrt_status trainrt_trace_save(const trainrt_trace *trace, const char *path,
                                              trainrt_error *error);
TRAINRT_API trainrt_status trainrt_trace_describe(const trainrt_trace *trace, trainrt_trace_report *report,
                                                  trainrt_error *error);
/* Its strings last as long as the trace. */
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
    int64_t host_budget_bytes; /* with 0, as above */
    const char *policy;        /* see trainrt_policy_name; "auto" by default */
    const char *effort;        /* "normal" or "high" */
    const trainrt_override *overrides;
    int32_t override_count;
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

/* ---- Devices ---- */

typedef enum trainrt_log_level { TRAINRT_NOTE = 0, TRAINRT_WARNING = 1 } trainrt_log_level;
/* Called on the thread that called the library, with one sentence. */
typedef void trainrt_log(void *context, trainrt_log_level level, const char *message);

typedef struct trainrt_device_options {
    size_t size;
    const char *name;        /* "auto", "cuda", "cuda:N", "cpu" or "ref" */
    int32_t threads;         /* cpu: by default, one for each core that the process may use */
    int32_t allow_tf32;      /* cuda: not 0 lets f32 products round their operands to TF32 */
    const char *swap_folder; /* cpu: by default $TMPDIR, or else /var/tmp */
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

typedef struct trainrt_trainer_options {
    size_t size;
    const trainrt_device_options *device; /* may be NULL, as may `planning` */
    const trainrt_plan_options *planning;
    const char *plan_path; /* a saved plan to run as it is; its budget counts unless `planning` sets one */

    /* The optimizers follow PyTorch's formulas. Settings, with their defaults:
     *   "adamw"  lr (1e-3), weight_decay (0.01), beta1 (0.9), beta2 (0.999), epsilon (1e-8)
     *   "sgd"    lr (1e-3), weight_decay (0), momentum (0.9)
     *   both     clip (0: off), the largest global norm of the gradients */
    const char *optimizer;
    const trainrt_setting *optimizer_settings;
    int32_t optimizer_setting_count;

    /* The rate rises in a line over `warmup_steps`. Then it is "constant", or with "cosine" falls toward 0 at
     * `total_steps`. */
    const char *schedule;
    int64_t warmup_steps;
    int64_t total_steps;

    uint64_t seed;
    trainrt_dtype dtype;       /* of activations, f32 or bf16; state is always f32 */
    int32_t evaluates;         /* not 0: also plan for trainrt_trainer_evaluate */
    int64_t slice_limit_bytes; /* larger tensors are cut into slices; 64 MiB by default */
    int32_t measures_link;     /* not 0: profiling times the link even if the plan has no use for it */
    int32_t accumulates; /* not 0: also plan for trainrt_trainer_accumulate, and keep sums of gradients */
    int32_t
        evaluates_only; /* not 0: no optimizer and no steps; the trace and the plan are the evaluation's */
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
    int64_t host_bytes;     /* of the slow tier */
    int64_t headroom_bytes; /* device memory outside the arena that is left for the driver and libraries */
    int64_t steps;          /* taken so far */
    double accumulation_seconds; /* predicted for one trainrt_trainer_accumulate */
} trainrt_trainer_report;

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

/* Builds the step and plans it, but allocates no tensor. The graph is not needed afterwards. */
TRAINRT_API trainrt_status trainrt_trainer_create(const trainrt_graph *graph,
                                                  const trainrt_trainer_options *options,
                                                  trainrt_trainer **trainer, trainrt_error *error);
TRAINRT_API void trainrt_trainer_destroy(trainrt_trainer *trainer);
TRAINRT_API trainrt_status trainrt_trainer_describe(const trainrt_trainer *trainer,
                                                    trainrt_trainer_report *report, trainrt_error *error);
/* The training step's. They belong to the trainer, and last until its next step. */
TRAINRT_API const trainrt_trace *trainrt_trainer_trace(const trainrt_trainer *trainer);
TRAINRT_API const trainrt_plan *trainrt_trainer_plan(const trainrt_trainer *trainer);

/* Allocates the arena and gives state its first values. The calls below do so themselves if need be. */
TRAINRT_API trainrt_status trainrt_trainer_start(trainrt_trainer *trainer, trainrt_error *error);

/* The named tensors: inputs, state and outputs. An optimizer's state is named after its parameter, with
 * ".exp_avg", ".exp_avg_sq" or ".momentum_buffer" added. A sum of gradients, ".grad_sum", has the kind of a
 * gradient. */
TRAINRT_API int32_t trainrt_trainer_tensor_count(const trainrt_trainer *trainer);
TRAINRT_API trainrt_status trainrt_trainer_tensor(const trainrt_trainer *trainer, int32_t index,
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

/* Adds the gradient of the present inputs to the next step's, so that a batch can come in parts. `share` is
 * this part's weight in the whole: for a mean loss, its counted targets over those of all parts. The step
 * itself takes the last part, with the share that remains of 1, and reports the loss of the whole. */
TRAINRT_API trainrt_status trainrt_trainer_accumulate(trainrt_trainer *trainer, double share,
                                                      trainrt_error *error);
/* One update. `report` may be NULL. After an I/O or device error the trainer can only be destroyed. */
TRAINRT_API trainrt_status trainrt_trainer_step(trainrt_trainer *trainer, trainrt_step_report *report,
                                                trainrt_error *error);
/* The forward pass without dropout and with running statistics. It changes no state. Read the outputs. */
TRAINRT_API trainrt_status trainrt_trainer_evaluate(trainrt_trainer *trainer, trainrt_error *error);

#define TRAINRT_HASH_TEXT_BYTES 33

/* A hash of all weights, buffers and optimizer state, as 32 hexadecimal digits. */
TRAINRT_API trainrt_status trainrt_trainer_state_hash(trainrt_trainer *trainer,
                                                      char text[TRAINRT_HASH_TEXT_BYTES],
                                                      trainrt_error *error);

/* ---- Checkpoints ----
 *
 * A checkpoint is one file with a trainer's weights, buffers, optimizer state and count of steps. A trainer
 * with the same tensors can load it under any budget, policy and device. The seed, the schedule and the place
 * in the data are the caller's, who can keep them in the note. docs/checkpoints.md describes the file. */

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
/* Verifies the whole file first, so one that is damaged, cut off or of another model is TRAINRT_INVALID and
 * changes nothing. After a failure while copying, the trainer can only be destroyed. A trainer that only
 * evaluates passes over the optimizer's state. */
TRAINRT_API trainrt_status trainrt_trainer_load(trainrt_trainer *trainer, const char *path,
                                                trainrt_error *error);
/* Copies the note, which must fit. It verifies the file's length and all but the tensors' contents. */
TRAINRT_API trainrt_status trainrt_checkpoint_note(const char *path, char *note, int64_t capacity_bytes,
                                                   trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
