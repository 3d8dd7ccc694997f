/* Models as graphs, of built-in ops and of your own. Include trainrt.h. */
#ifndef TRAINRT_GRAPH_H
#define TRAINRT_GRAPH_H

#include "trainrt_base.h"

#ifdef __cplusplus
extern "C" {
#endif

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

/* Initial values depend only on the trainer's seed, the tensor's name and the element's index. */
typedef struct trainrt_state_options {
    size_t size;
    trainrt_distribution distribution;
    int32_t frozen; /* not 0: a parameter that training leaves alone */
    double scale;

    /* For a frozen parameter. Ops see it as f32, whatever stores it. */
    trainrt_dtype dtype; /* that stores it: f32, bf16, f16 or nf4 */
    int32_t in_file;     /* not 0: it is read in place from a file; see trainrt_files.h */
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

/* Applies a built-in op or a custom one (both below), and returns its first result. `name` is a module path
 * such as "h.0.attn", for plans and messages. An optional input may be 0 or left off. */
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

/* ---- Built-in ops ----
 *
 * The library describes its ops itself: linear, conv2d, attention, cross_entropy and the others. In those
 * descriptions, images are N x H x W x C, sequences are B x S x C, and a residual is added to the result. The
 * strings last as long as the library. */

typedef struct trainrt_builtin_op_report {
    size_t size;
    const char
        *inputs; /* in order, with the optional ones in brackets: "x, weight O x I, [bias], [residual]" */
    const char *summary;
    int32_t required_inputs;
    int32_t most_inputs;
    int32_t setting_count;
} trainrt_builtin_op_report;

typedef struct trainrt_builtin_op_setting_report {
    size_t size;
    const char *name;
    const char *range;    /* such as "a whole number from 1 to 1024" */
    double default_value; /* NAN if it is required, or if the op's summary says what happens without it */
    int32_t is_required;
} trainrt_builtin_op_setting_report;

/* The built-in ops in alphabetical order, from index 0; NULL past the last. */
TRAINRT_API const char *trainrt_builtin_op_name(int32_t index);
TRAINRT_API trainrt_status trainrt_builtin_op_describe(const char *op, trainrt_builtin_op_report *report,
                                                       trainrt_error *error);
TRAINRT_API trainrt_status trainrt_builtin_op_describe_setting(const char *op, int32_t index,
                                                               trainrt_builtin_op_setting_report *report,
                                                               trainrt_error *error);

/* ---- Custom ops ----
 *
 * An op of your own is applied, timed, sliced, swapped around and replayed as any other. Its inputs are f32
 * or i32, even where the trainer computes in bf16. Its results are f32, or u8 for private bytes, which
 * only custom ops can read. */

#define TRAINRT_MAX_OP_INPUTS 31
#define TRAINRT_MAX_OP_RESULTS 8
#define TRAINRT_MAX_OP_SETTINGS 16

/* An input or a result of an op. */
typedef struct trainrt_operand {
    void *data; /* an address on the device, aligned to 256 bytes; NULL except in a kernel */
    trainrt_dtype dtype;
    trainrt_shape shape;
} trainrt_operand;

/* What each of an op's callbacks is given. It lasts for that call. */
typedef struct trainrt_op_call {
    size_t size;
    void *context;          /* the definition's */
    const double *settings; /* in the definition's order */
    const trainrt_operand *inputs;
    const trainrt_operand *results; /* NULL in the shape rule */
    int32_t input_count;
    int32_t result_count;

    /* For the workspace rule and the kernel. */
    int32_t gpu;      /* the N of "cuda:N", or -1 where operands are in host memory */
    int32_t training; /* 0 in an evaluation */

    /* For the kernel. */
    void *workspace;
    int64_t workspace_bytes;
    void *stream;      /* cuda: the cudaStream_t on which to enqueue all work */
    int64_t first_row; /* where this slice begins on the first axis of the whole tensors */
    /* Draw random numbers from these two and the element's place, and a replay draws the same. The key is on
     * the device, changes with the seed and the step, and is NULL without `draws_random` and in an
     * evaluation. An op in a gradient rule has the stream of the op that it differentiates. */
    const uint64_t *random_key;
    int64_t random_stream;
} trainrt_op_call;

/* Sets the dtype and shape of each result, or refuses the inputs. Results begin as f32 without a shape. */
typedef trainrt_status trainrt_shape_rule(const trainrt_op_call *call, trainrt_operand *results,
                                          trainrt_error *error);

/* Tensors of the graph that a gradient rule is given. */
typedef struct trainrt_gradient_values {
    size_t size;
    const trainrt_value *inputs;
    const trainrt_value *results;
    const trainrt_value *result_gradients; /* 0 for a u8 result */
    trainrt_value *input_gradients;        /* the answer, shaped as the inputs; one that is left 0 is zero */
} trainrt_gradient_values;

/* Applies ops to `graph`, a graph of its own that knows the same custom ops, to make the inputs' gradients.
 * It is called within trainrt_graph_apply. A step computes only the gradients that it needs, and keeps from
 * the forward pass only what those read. Built-in ops act there as in an evaluation, and take no i32. */
typedef trainrt_status trainrt_gradient_rule(const trainrt_op_call *call, trainrt_graph *graph,
                                             const trainrt_gradient_values *values, trainrt_error *error);

/* Sets the bytes of scratch that the kernel needs for these shapes. They are part of the budget. */
typedef trainrt_status trainrt_workspace_rule(const trainrt_op_call *call, int64_t *bytes,
                                              trainrt_error *error);

/* Writes every element of the results and changes no input. A plan may run it any number of times in a step,
 * so the same inputs must give the same bits. On a GPU it only enqueues, and with `cuda_graph` it is called
 * only while a plan is captured. A failure ends the trainer. */
typedef trainrt_status trainrt_kernel(const trainrt_op_call *call, trainrt_error *error);

typedef struct trainrt_op_definition {
    size_t size;
    const char *name;
    void *context; /* must last as long as the graph and every trainer made from it, as must the callbacks */
    int32_t input_count;             /* 1 by default */
    int32_t result_count;            /* 1 by default */
    const trainrt_setting *settings; /* with their defaults; one of NAN must be given */
    int32_t setting_count;
    int32_t draws_random;

    trainrt_shape_rule *shape;         /* by default, each result is f32 and shaped as the first input */
    trainrt_gradient_rule *gradient;   /* without it, a trainer refuses to differentiate through the op */
    trainrt_workspace_rule *workspace; /* by default, none */
    trainrt_kernel *host_kernel;       /* for "cpu" and "ref" */
    trainrt_kernel *cuda_kernel;       /* without it, the device "auto" is the cpu */

    /* Bit i is set if input i shares its first axis with all the results, and each row of these depends on no
     * other row of it. Then large operands come in slices of rows, and the op fits a smaller budget. */
    uint32_t row_inputs;
    /* Bit i is set if the kernel still works when the first result has the address of input i. */
    uint32_t replaceable_inputs;
} trainrt_op_definition;

/* Makes an op known to trainrt_graph_apply, for this graph. */
TRAINRT_API void trainrt_graph_define(trainrt_graph *graph, const trainrt_op_definition *definition);

#ifdef __cplusplus
}
#endif

#endif
