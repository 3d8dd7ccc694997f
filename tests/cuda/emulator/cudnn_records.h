/* What cudnn_descriptors.c, which records descriptors, shares with cudnn_execute.c, which computes them. */
#ifndef TESTS_CUDA_EMULATOR_CUDNN_RECORDS_H
#define TESTS_CUDA_EMULATOR_CUDNN_RECORDS_H

#include <cudnn_graph.h>

#include "tests/cuda/emulator/internal.h"

#define MOST_ATTRIBUTES 12

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    void *values; /* a copy; descriptors are records, and are retained */
} recorded_attribute;

/* What the caller holds as a descriptor. It lives on while other records or enqueued work need it. */
typedef struct record {
    cudnnBackendDescriptor_t real;
    cudnnBackendDescriptorType_t type;
    int references;
    bool is_final;
    recorded_attribute attributes[MOST_ATTRIBUTES];
    int attribute_count;

    /* Of an engine configuration or a plan. */
    struct record *graph;
    int64_t workspace_bytes;
    uint32_t numerical_notes; /* a bit for each */
} record;

struct cudnnContext {
    cudaStream_t stream;
    int gpu;
};

record *record_retain(record *self);
void record_release(record *self);
/* NULL if it was not set. */
const recorded_attribute *record_find(const record *self, cudnnBackendAttributeName_t name);
/* The first value of an attribute that the real cuDNN insists on. */
#define RECORDED(type, self, name) (*(type const *)record_find(self, name)->values)

static inline int64_t operation_count(const record *graph)
{
    return record_find(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)->count;
}

#endif
