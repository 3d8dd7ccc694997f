/* The controls: the few numbers that vary from step to step. They are an input tensor of the step graph, so
 * that a plan never changes. It compiles as C, C++ and CUDA. */
#ifndef OPS_GRAPH_CONTROLS_H
#define OPS_GRAPH_CONTROLS_H

#include <stdint.h>

typedef struct {
    uint64_t random_key;
    float learning_rate;
    float first_correction;  /* AdamW's 1 - beta1^step */
    float second_correction; /* and 1 - beta2^step */
    int16_t keeps_sums;      /* not 0: the sums hold gradients of earlier micro-batches */
    int16_t skips_update;    /* not 0: no update is pending, so the ops that update weights do nothing */
} step_controls;

#endif
