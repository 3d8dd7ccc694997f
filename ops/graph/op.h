/* The one record that declares an op. Each family of ops has a file in ops/families. */
#ifndef OPS_GRAPH_OP_H
#define OPS_GRAPH_OP_H

#include "base/error.h"
#include "ops/kernels/kernel.h"

typedef struct step_graph step_graph;
typedef struct graph_node graph_node;
typedef struct expansion expansion;
typedef struct custom_use custom_use;

typedef enum { OP_LIGHT, OP_MATMUL, OP_CONV, OP_ATTENTION } op_class;

/* What an operand is to the slicer. Row operands of one node agree in their first axis, and each row of a
 * result depends only on that row of the inputs. */
enum {
    ROLE_ROWS = 'r',
    ROLE_OPTIONAL_ROWS = 'o', /* an output that is left out if nothing reads it */
    ROLE_SHARED = 's',        /* an operand that is never cut */
    ROLE_UPDATED = 'u',       /* state that is changed in place */
    ROLE_SUM = '+',           /* an output that is summed over the rows */
    ROLE_BASE = 'b',          /* the k-th of these inputs is added to the k-th sum */
};

enum { MOST_LAYER_RESULTS = TRAINRT_MAX_OP_RESULTS, MOST_LAYER_INPUTS = 4096 };

/* Defaults of a setting that must be given, and of one that follows from others unless it is. */
#define SETTING_REQUIRED NAN
#define SETTING_UNSET (-1)

/* What a shape rule is asked. Optional inputs that were left off are there, as absent. Real tensors are f32
 * here, whatever the trainer will compute in. */
typedef struct {
    const tensor_type *inputs;
    const trainrt_kind *kinds;
    int32_t input_count;
    op_attributes *attributes;               /* the rule fills in those that are SETTING_UNSET */
    tensor_type results[MOST_LAYER_RESULTS]; /* the answer */
} shape_query;

typedef struct op_def {
    const char *name;

    /* An op that models can apply is a layer. It has these. */
    int32_t required_inputs;
    int32_t most_inputs;
    const trainrt_setting *settings; /* with their defaults, up to one without a name */
    trainrt_status (*shape)(shape_query *query, trainrt_error *error);
    void (*expand)(expansion *layer); /* appends the nodes that compute it */

    /* An op that has kernels is a node. It has these. */
    const char *input_roles; /* a letter for each operand; the last also stands for any further ones */
    const char *output_roles;
    uint32_t replaceable; /* a bit for each input whose place the first output may take */
    op_class kind;
    bool stops_gradient;
    double (*flops)(const op_signature *signature); /* NULL if it is bound by memory */
    void (*gradient)(step_graph *g,
                     const graph_node *node); /* appends nodes, given the first output's gradient */

    const custom_use *custom; /* NULL unless it is the caller's own; see ops/graph/custom.h */
} op_def;

#define INPUT_BIT(index) (UINT32_C(1) << (index))

/* The layer of that name. */
trainrt_status op_find_layer(const char *name, const op_def **op, trainrt_error *error);

/* Checks that each of the given settings is one of the defaults. */
trainrt_status op_check_settings(const trainrt_setting *defaults, const trainrt_setting *given, int32_t count,
                                 trainrt_error *error);
/* The last of the given settings with the default's name, or else the default. */
const trainrt_setting *op_choose_setting(const trainrt_setting *fallback, const trainrt_setting *given,
                                         int32_t count);
/* Fills in the defaults and then the given settings, and checks their ranges. */
trainrt_status op_read_settings(const trainrt_setting *defaults, const trainrt_setting *given, int32_t count,
                                op_attributes *attributes, trainrt_error *error);

char op_role(const char *roles, int32_t index);
/* The input that is the base of a summed output. */
int32_t op_base_of(const op_def *op, int32_t output);
/* Whether an output may have the address of an input. */
bool op_may_replace(const op_def *op, int32_t output, int32_t input);

/* For shape rules. Each names the input by `role` in its message. */
typedef struct {
    char text[160];
} type_text;

type_text type_format(const tensor_type *type);
bool type_equal(const tensor_type *a, const tensor_type *b);
/* An absent input passes both. A rank of 0 allows any. */
trainrt_status shape_expect(const tensor_type *type, const char *role, tensor_type expected,
                            trainrt_error *error);
trainrt_status shape_expect_kind(const tensor_type *type, const char *role, trainrt_dtype dtype, int32_t rank,
                                 trainrt_error *error);
/* The rule of a layer whose result is like its first input. */
trainrt_status shape_like_input(shape_query *query, trainrt_error *error);
/* The height and width of the result when a window slides over N x H x W x C images. */
trainrt_status shape_slide_window(shape_query *query, int64_t height, int64_t width, trainrt_error *error);

#endif
