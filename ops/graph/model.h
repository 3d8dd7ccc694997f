/* A model: the forward pass as its author wrote it, in layers over logical tensors. It is what the public API
 * calls a graph, and its functions are the trainrt_graph ones. */
#ifndef OPS_GRAPH_MODEL_H
#define OPS_GRAPH_MODEL_H

#include "ops/graph/op.h"

enum { NO_VALUE = -1 };

typedef struct {
    tensor_type type; /* a parameter's is f32, whatever dtype stores it */
    trainrt_kind kind;
    int32_t storage; /* the value that this one reshapes, or itself */
    int32_t layer;   /* that made its storage, or NO_VALUE */
    char *name;      /* of an input or of state */
    trainrt_state_options state;
} model_value;

typedef struct custom_op custom_op;

typedef struct {
    const op_def *op;
    char *name;
    void *settings;  /* the op's struct, or NULL if it has none */
    int32_t *inputs; /* NO_VALUE where absent */
    int32_t input_count;
    int32_t first_result; /* its results are consecutive values */
    int32_t result_count;
    custom_use *custom; /* NULL for a built-in op */
} model_layer;

typedef struct {
    char *name;
    int32_t value;
} model_output;

struct trainrt_graph {
    uint32_t tag; /* the high half of each trainrt_value; it tells our values from another graph's */
    trainrt_error error;
    int32_t loss;
    model_value *values;
    model_layer *layers;
    model_output *outputs;
    int32_t value_count;
    int32_t layer_count;
    int32_t output_count;
    int32_t value_capacity;
    int32_t layer_capacity;
    int32_t output_capacity;
    custom_op *custom_ops;       /* the newest, which leads to the others */
    const trainrt_graph *parent; /* NULL unless this is the graph of a gradient rule */
    bool is_in_callback;
};

/* Whether a public call may go on to change the graph. It takes NULL. */
bool model_is_sound(trainrt_graph *model);
trainrt_value model_handle(const trainrt_graph *model, int32_t value);
trainrt_status model_find_value(const trainrt_graph *model, trainrt_value handle, int32_t *value,
                                trainrt_error *error);
/* Appends a value that has a storage of its own. A failure is in the model's error. */
trainrt_status model_add_value(trainrt_graph *model, const tensor_type *type, trainrt_kind kind,
                               int32_t layer);
/* Ends a public call: the handle of `value`, or else 0 and an error that says where it happened. */
trainrt_value model_conclude(trainrt_graph *model, trainrt_status status, int32_t value, const char *what,
                             const char *name);
/* Refuses a name that is NULL or empty. */
trainrt_status model_copy_name(const char *name, char **copy, trainrt_error *error);
/* Refuses a type that has no elements or too many. */
trainrt_status model_check_type(const tensor_type *type, trainrt_error *error);
/* Checks a caller's shape. */
trainrt_status model_read_type(trainrt_dtype dtype, const trainrt_shape *shape, tensor_type *type,
                               trainrt_error *error);

#endif
