/* The one record that declares an op. docs/ops.md shows how to write one. */
#ifndef OPS_GRAPH_OP_H
#define OPS_GRAPH_OP_H

#include "base/error.h"
#include "ops/graph/settings.h"
#include "ops/graph/signature.h"

typedef struct step_graph step_graph;
typedef struct graph_node graph_node;
typedef struct expansion expansion;
typedef struct custom_use custom_use;

typedef enum { OP_CLASS_LIGHT, OP_CLASS_MATMUL, OP_CLASS_CONV, OP_CLASS_ATTENTION } op_class;

/* An operand is an input or an output of a node, and its role tells the slicer how to cut it. Row operands of
 * one node agree in their first axis, and each row of a result depends only on that row of the inputs. */
enum {
    ROLE_ROWS = 'r',
    ROLE_OPTIONAL_ROWS = 'o', /* an output that is left out if nothing reads it */
    ROLE_SHARED = 's',        /* an operand that is never cut */
    ROLE_UPDATED = 'u',       /* state that is changed in place */
    ROLE_SUM = '+',           /* an output that is summed over the rows */
    ROLE_BASE = 'b',          /* the k-th of these inputs is added to the k-th sum */
};

enum { MOST_LAYER_RESULTS = TRAINRT_MAX_OP_RESULTS, MOST_LAYER_INPUTS = 4096 };

/* What a shape rule is asked. Optional inputs that were left off are there, as absent. Floating-point tensors
 * are f32 here, whatever the trainer will compute in. */
typedef struct {
    const tensor_type *inputs;
    const trainrt_kind *kinds;
    int32_t input_count;
    void *settings; /* the op's struct; the rule may fill in those that are SETTING_UNSET */
    tensor_type results[MOST_LAYER_RESULTS]; /* the answer */
} shape_query;

typedef struct op_def {
    const char *name;

    /* A layer is an op that models can apply. It has these. */
    const char *inputs; /* for users: in order, with the optional ones in [brackets] */
    const char *summary;
    int32_t required_inputs;
    int32_t most_inputs;
    settings_def settings;
    trainrt_status (*shape)(shape_query *query, trainrt_error *error);
    void (*expand)(expansion *layer); /* appends the nodes that compute it */

    /* A node's op has a kernel on each device. It has these. */
    const char *input_roles; /* a letter for each operand; the last also stands for any further ones */
    const char *output_roles;
    uint32_t replaceable; /* a bit for each input whose place the first output may take */
    bool stops_gradient;
    /* Appends the nodes that make the gradients of the inputs from those of the outputs. */
    void (*gradient)(step_graph *g, const graph_node *node);

    /* For estimates of a node's time. An op that makes one pass over its operands needs none of these. */
    op_class op_class;
    bool only_copies;                                            /* it does no arithmetic */
    double (*flops)(const op_signature *signature);              /* of its matrix products */
    double (*read_bytes)(const op_signature *signature);         /* if it reads only a part of its inputs */
    const tensor_type *(*weight)(const op_signature *signature); /* of a product, or the weight's gradient */
    /* Appends whatever, beside sizes, decides its speed. Machine files store timings under the op's name
     * and this text, so the text of an existing case must not change. */
    void (*append_variant)(const op_signature *signature, char *text, size_t capacity);

    const custom_use *custom; /* NULL unless it is the caller's own; see ops/graph/custom.h */
} op_def;

#define INPUT_BIT(index) (UINT32_C(1) << (index))

char op_role(const char *roles, int32_t index);
/* The input that is the base of a summed output. */
int32_t op_base_of(const op_def *op, int32_t output);
/* Whether an output may have the address of an input. */
bool op_may_replace(const op_def *op, int32_t output, int32_t input);

/* For shape rules. Each names the input by `what` in its message. */
typedef struct {
    char text[160];
} type_text;

type_text type_format(const tensor_type *type);
bool type_equal(const tensor_type *a, const tensor_type *b);
/* An absent input passes both. A rank of 0 allows any. */
trainrt_status shape_expect(const tensor_type *type, const char *what, tensor_type expected,
                            trainrt_error *error);
trainrt_status shape_expect_dtype(const tensor_type *type, const char *what, trainrt_dtype dtype,
                                  int32_t rank, trainrt_error *error);
/* The rule of a layer whose result is like its first input. */
trainrt_status shape_like_input(shape_query *query, trainrt_error *error);
/* The same for two inputs of one shape. */
trainrt_status shape_like_both_inputs(shape_query *query, trainrt_error *error);

typedef struct {
    int64_t height, width;
    int64_t stride;
    int64_t padding, padding_width;
} image_window;

/* Sets the result to what a window gives as it slides over the first input, which is N x H x W x C. */
trainrt_status shape_slide_window(shape_query *query, image_window window, trainrt_error *error);

#endif
