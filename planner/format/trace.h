/* A trace is all that the planner knows of a training step: sizes, reads, writes, times and the link.
 * docs/formats.md gives the meaning of each field. Tensors and ops are named by their index. */
#ifndef PLANNER_FORMAT_TRACE_H
#define PLANNER_FORMAT_TRACE_H

#include <stdbool.h>

#include "base/queues.h"
#include "trainrt.h"

/* Limits that keep every count within 32 bits and every sum of times finite. base/size.h limits sizes. */
enum { LARGEST_TRACE_COUNT = 1 << 22, LARGEST_OPERAND_COUNT = 1 << 24, LARGEST_ALIGNMENT = 1 << 30 };
#define LARGEST_SECONDS 1e9

/* That of cudaMalloc. */
enum { DEFAULT_TRACE_ALIGNMENT = 256 };

typedef enum {
    TRACE_CLASS_UNKNOWN,
    TRACE_CLASS_CONV,
    TRACE_CLASS_MATMUL,
    TRACE_CLASS_ATTENTION,
    TRACE_CLASS_LIGHT,
} trace_class;

typedef enum {
    TRACE_PHASE_UNKNOWN,
    TRACE_PHASE_FORWARD,
    TRACE_PHASE_BACKWARD,
    TRACE_PHASE_UPDATE
} trace_phase;

typedef struct {
    char *name;
    int64_t bytes;
    trainrt_kind kind;
    bool constant;
    /* Constant state that is read in place from a file of the user's. That file is its home in the slowest
     * tier, where it takes no room of the budget. A plan that copies it from there gives it a place in that
     * tier's layout, above all other tensors, and never writes over that place. */
    bool in_file;
} trace_tensor;

typedef struct {
    int32_t *ids;
    int32_t count;
} tensor_list;

typedef struct {
    int32_t written;
    int32_t read;
} inplace_pair;

typedef struct {
    char *name;
    char *layer; /* may be NULL */
    double seconds;
    double flops; /* for reports; 0 if not known */
    int64_t workspace_bytes;
    tensor_list reads; /* may name a tensor twice */
    tensor_list writes;
    tensor_list updates;
    inplace_pair *inplace;
    int32_t inplace_count;
    bool once; /* the opposite of the file's "replayable" */
    trace_class op_class;
    trace_phase phase;
} trace_op;

/* How fast tensors are copied between tiers. */
typedef struct {
    bool present;                        /* if false, nothing can be copied */
    bool duplex;                         /* if false, the two directions between two tiers take turns */
    double bytes_per_s[TASK_KIND_COUNT]; /* for the kinds that copy; the disk's are 0 if there is none */
    double latency_s;                    /* added to the time of each copy */
    bool host_is_disk;                   /* the host tier is a file, so a copy out wears a disk */
    /* What a copy between device and host takes from compute, where one processor does both. */
    double compute_seconds_per_byte;
} trace_link;

static inline bool link_has_disk(const trace_link *link)
{
    return link->present && link->bytes_per_s[TASK_READ] > 0;
}

static inline memory_tier link_slowest_tier(const trace_link *link)
{
    return link_has_disk(link) ? TIER_DISK : TIER_HOST;
}

/* Whether a kind of copy writes to a disk. */
static inline bool link_wears_disk(const trace_link *link, task_kind kind)
{
    return kind == TASK_WRITE || (kind == TASK_OUT && link->host_is_disk);
}

/* The owner may change `link` and the ops' `seconds` between plans. */
typedef struct trainrt_trace {
    char *name;
    int64_t alignment;
    trace_link link;
    trace_tensor *tensors;
    trace_op *ops;
    int32_t tensor_count;
    int32_t op_count;
    int32_t tensor_capacity;
    int32_t op_capacity;
} trainrt_trace;

static inline bool kind_is_state(trainrt_kind kind)
{
    return kind == TRAINRT_PARAMETER || kind == TRAINRT_OPTIMIZER || kind == TRAINRT_BUFFER;
}

/* Whether a tensor's copy in a tier is the user's own file, so that its place there is only nominal. */
static inline bool trace_is_own_file(const trainrt_trace *trace, int32_t tensor, memory_tier tier)
{
    return trace->tensors[tensor].in_file && tier == link_slowest_tier(&trace->link);
}

static inline bool tensor_list_has(tensor_list list, int32_t tensor)
{
    for (int32_t i = 0; i < list.count; i++) {
        if (list.ids[i] == tensor) {
            return true;
        }
    }
    return false;
}

static inline double link_seconds(const trace_link *link, task_kind kind, int64_t bytes)
{
    return link->latency_s + (double)bytes / link->bytes_per_s[kind];
}

/* What a copy takes from the compute queue. */
static inline double link_compute_seconds(const trace_link *link, task_kind kind, int64_t bytes)
{
    return kind == TASK_OUT || kind == TASK_IN ? (double)bytes * link->compute_seconds_per_byte : 0;
}

/* The bytes a second at which a tier can be filled, by all the kinds of copy that write it. */
static inline double link_speed_into(const trace_link *link, memory_tier tier)
{
    double speed = 0;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        speed += task_kind_copies(kind) && task_kinds[kind].to == tier ? link->bytes_per_s[kind] : 0;
    }
    return speed;
}

/* Likewise emptied, by all that read it. */
static inline double link_speed_out_of(const trace_link *link, memory_tier tier)
{
    double speed = 0;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        speed += task_kind_copies(kind) && task_kinds[kind].from == tier ? link->bytes_per_s[kind] : 0;
    }
    return speed;
}

/* The queue in which a task waits its turn. Without duplex, a copy to a slower tier shares the queue of the
 * copy back. */
static inline task_queue link_queue(const trace_link *link, task_kind kind)
{
    const task_kind_traits *traits = &task_kinds[kind];
    bool shares = !link->duplex && traits->to > traits->from;
    return task_kind_queue(shares ? task_kind_between(traits->to, traits->from) : kind);
}

/* An empty trace without a link. */
trainrt_status trace_create(const char *name, int64_t alignment, trainrt_trace **trace, trainrt_error *error);
void trace_destroy(trainrt_trace *trace);

/* Both append a deep copy. */
trainrt_status trace_add_tensor(trainrt_trace *trace, const trace_tensor *tensor, trainrt_error *error);
trainrt_status trace_add_op(trainrt_trace *trace, const trace_op *op, trainrt_error *error);

/* Adds the lengths of the op's lists to `count`, and fails if that passes LARGEST_OPERAND_COUNT. */
trainrt_status trace_count_operands(const trace_op *op, int64_t *count, trainrt_error *error);
/* Checks indices, sizes and the order of reads and writes. The rest of the planner takes only traces that
 * have passed. */
trainrt_status trace_validate(const trainrt_trace *trace, trainrt_error *error);

/* Loading validates. */
trainrt_status trace_load(const char *path, trainrt_trace **trace, trainrt_error *error);
trainrt_status trace_save(const trainrt_trace *trace, const char *path, trainrt_error *error);

#endif
