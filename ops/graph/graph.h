/* A step graph holds a whole step: forward, backward and optimizer are ordinary nodes. Shapes are static, and
 * it holds no tensor data. A tensor is storage; the shape under which it is seen belongs to each use of it.
 *
 * While a graph is built, any failure jumps to `escape`, which program_build sets. So rules read like their
 * equations, and since the graph owns all that they allocate, nothing leaks. */
#ifndef OPS_GRAPH_GRAPH_H
#define OPS_GRAPH_GRAPH_H

#include <setjmp.h>

#include "ops/graph/op.h"

enum { NO_TENSOR = -1, MOST_NODES = 1 << 19 };

typedef enum { PHASE_FORWARD, PHASE_BACKWARD, PHASE_UPDATE } graph_phase;

typedef struct {
    const char *name;
    trainrt_dtype dtype;
    trainrt_kind kind;
    int64_t elements;
    bool constant; /* state that no program changes */
    const graph_node *producer;
    const graph_node *first_reader;

    /* For autodiff. */
    bool needs_gradient;
    int32_t gradient; /* the sum of its contributions so far, or NO_TENSOR */
    int32_t master; /* the tensor that gets this one's gradient: itself, or the weight that it is a cast of */
    int32_t cast;   /* the other way round, or NO_TENSOR */
} graph_tensor;

struct graph_node {
    const op_def *op;
    const char *name;
    const char *layer;
    graph_phase phase;
    op_signature signature;
    int32_t *inputs;  /* NO_TENSOR where absent, as in `outputs` */
    int32_t *outputs; /* one of which it is not the producer is changed in place */
    bool differentiated;
};

/* A run of a logical tensor's elements. */
typedef struct {
    int32_t tensor;
    int64_t first;
    int64_t elements;
} tensor_slice;

typedef struct {
    tensor_slice *items;
    int32_t count;
} slice_list;

/* A logical tensor that users know by name: an input, state or an output. */
typedef struct {
    const char *name;
    trainrt_kind kind;
    tensor_type type; /* with the dtype that stores it */
    slice_list slices;
    trainrt_state_options state;
    /* Ids must lie in [0, id_limit). Targets, which are not looked up in a table, may be negative too. */
    int64_t id_limit;
    bool is_looked_up;
} named_tensor;

typedef struct pool_block pool_block;

struct step_graph {
    graph_tensor **tensors;
    graph_node **nodes;
    named_tensor **named;
    int32_t tensor_count;
    int32_t node_count;
    int32_t named_count;
    int32_t tensor_capacity;
    int32_t node_capacity;
    int32_t named_capacity;
    int32_t controls;                  /* the input that holds a step_controls */
    int32_t loss_share;                /* the input that seeds the gradient of a micro-batch, or NO_TENSOR */
    const struct group_tensors *group; /* of ops/group/group.h; NULL if there are no sums of gradients */
    pool_block *pool;

    /* While it is built: */
    const char *layer; /* of the nodes to come; from graph_text */
    graph_phase phase;
    int64_t stream;        /* of their random numbers */
    step_graph *successor; /* the sliced graph, for what must outlast this one */
    jmp_buf *escape;
    trainrt_error *error;
};

/* A tensor seen under a type. It is absent if it is all zero. */
typedef struct {
    int32_t tensor;
    tensor_type type;
} tensor_view;

typedef struct {
    tensor_view *items;
    int32_t count;
} view_list;

typedef struct {
    tensor_type *items;
    int32_t count;
} type_list;

#define NO_VIEW ((tensor_view){0})
#define NO_TYPE ((tensor_type){0})
#define INPUTS(...)                                                                                          \
    ((view_list){(tensor_view[]){__VA_ARGS__},                                                               \
                 (int32_t)(sizeof((tensor_view[]){__VA_ARGS__}) / sizeof(tensor_view))})
#define OUTPUTS(...)                                                                                         \
    ((type_list){(tensor_type[]){__VA_ARGS__},                                                               \
                 (int32_t)(sizeof((tensor_type[]){__VA_ARGS__}) / sizeof(tensor_type))})

/* An empty graph is NEW(step_graph). */
void graph_destroy(step_graph *g);

_Noreturn void graph_fail(step_graph *g, trainrt_status status, const char *format, ...) PRINTF_LIKE(3, 4);
/* Zeroed memory, text and settings that last as long as the graph. */
void *graph_allocate(step_graph *g, int64_t count, size_t item_bytes);
const char *graph_text(step_graph *g, const char *format, ...) PRINTF_LIKE(2, 3);
op_settings graph_copy_settings(step_graph *g, op_settings settings);
#define GRAPH_ARRAY(g, type, count) ((type *)graph_allocate(g, count, sizeof(type)))

/* `name` is from graph_text. */
tensor_view graph_add_tensor(step_graph *g, const char *name, trainrt_kind kind, tensor_type type);
named_tensor *graph_add_named(step_graph *g, const named_tensor *named);

/* Appends a copy of a node, which connects to no tensor by itself. */
graph_node *graph_add_node(step_graph *g, const graph_node *node);
/* Appends a node, with a new tensor for each output type that is present. It copies the settings. */
graph_node *graph_emit(step_graph *g, const op_def *op, op_settings settings, view_list inputs,
                       type_list outputs);
/* The same for a node with one output, which it returns. */
tensor_view graph_apply(step_graph *g, const op_def *op, op_settings settings, view_list inputs,
                        tensor_type output);

view_list graph_list_of(step_graph *g, tensor_view x);
tensor_view graph_controls(const step_graph *g);
tensor_view node_input(const graph_node *node, int32_t index);
tensor_view node_output(const graph_node *node, int32_t index);

static inline bool is_present(tensor_view x)
{
    return type_is_present(&x.type);
}

/* These keep the dtype, and leave an absent view absent. */
tensor_view viewed_as(tensor_view x, tensor_type shape);
/* All but the last axis become one. */
tensor_view as_rows(tensor_view x);
tensor_view as_vector(tensor_view x);

/* A parameter's gradient is f32, whatever stores the parameter. */
static inline trainrt_dtype tensor_gradient_dtype(const graph_tensor *tensor)
{
    return tensor->kind == TRAINRT_PARAMETER ? TRAINRT_F32 : tensor->dtype;
}

static inline int64_t tensor_bytes(const graph_tensor *tensor)
{
    return dtype_storage_bytes(tensor->dtype, tensor->elements);
}

#endif
