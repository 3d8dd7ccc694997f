/* A machine: the figures from which the time of an op is estimated, without running it. */
#ifndef RUNTIME_ESTIMATE_MACHINE_H
#define RUNTIME_ESTIMATE_MACHINE_H

#include "ops/graph/graph.h"
#include "runtime/devices/device.h"
#include "trainrt_study.h"

enum { MOST_TIMINGS = 1 << 16 };

/* The shares of a data sheet's peaks that a large op is taken to reach. */
#define USUAL_COMPUTE_EFFICIENCY 0.6
#define USUAL_MEMORY_EFFICIENCY 0.8
#define USUAL_LAUNCH_SECONDS 4e-6
#define USUAL_LINK_LATENCY_SECONDS 1e-5
/* The share of a card's full power that does not depend on the cores. */
#define USUAL_IDLE_SHARE 0.35

/* What the time of a node depends on. */
typedef struct {
    char kernel[64]; /* the op's name, and for a convolution what decides its algorithm */
    bool is_bf16;
    double flops; /* 0 for an op without products */
    double bytes;
    double weight_bytes; /* of those, for a matrix product or a convolution; else 0 */
} op_work;

typedef struct {
    op_work work;
    double seconds;
} op_timing;

/* Speeds are peaks at the full clock, and 0 where the machine lacks the type. */
struct trainrt_machine {
    char name[64];
    char description[160];
    char device[16]; /* "cpu" or "cuda:0" if it was measured, and else "" */
    int32_t threads;
    int64_t memory_bytes;
    double f32_flops_per_s;
    double tf32_flops_per_s;
    double bf16_flops_per_s;
    double memory_bytes_per_s;
    double compute_efficiency;
    double memory_efficiency;
    double launch_seconds;
    trace_link link;                /* the speed of each kind of copy by itself */
    int64_t host_bytes;             /* 0 for no limit */
    double host_memory_bytes_per_s; /* which all copies share; 0 for no limit */
    int64_t disk_bytes;             /* 0 for no limit, if the link has a disk */
    double clock_hz;
    double clock_share;
    double idle_watts;
    double busy_watts;

    op_timing *timings;
    int32_t timing_count;
    int32_t timing_capacity;
    int32_t link_count; /* of the measurements whose mean the link is */
};

/* Returns false if there is no built-in machine of that name. */
bool machine_find(const char *name, trainrt_machine *machine);
/* Fills a zeroed machine, whose timings need freeing even after a failure. */
trainrt_status machine_read_file(const char *path, trainrt_machine *machine, trainrt_error *error);
trainrt_status machine_add_timing(trainrt_machine *machine, const op_timing *timing, trainrt_error *error);

/* A device that has the machine's facts and runs nothing. It borrows the machine while programs are compiled
 * for it. */
trainrt_status machine_open_device(const trainrt_machine *machine, const trainrt_device_options *options,
                                   device **opened, trainrt_error *error);

op_work work_of_node(const graph_node *node);
/* A roofline from the facts, corrected by the timings of their machine if they have one. */
double estimate_seconds(const op_work *work, const device_facts *facts);

#endif
