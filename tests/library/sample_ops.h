/* Custom ops for the tests, and a network that can be built from them or from built-in ops. */
#ifndef TESTS_LIBRARY_SAMPLE_OPS_H
#define TESTS_LIBRARY_SAMPLE_OPS_H

#include "tests/runtime/support.h"

int64_t operand_elements(const trainrt_operand *x);

typedef struct {
    int64_t product_runs;
    int64_t gate_runs;
    int64_t latest_first_row;
} op_counters;

/* "product" (a, b; factor) is factor a b, by way of its workspace.
 * "gate" (x) is ReLU, with a mask of bytes as its second result.
 * "project" (x, weight) is a linear layer. Its gradient is made of a built-in op and custom ones.
 * "noise" (x) multiplies by random numbers in training. */
void define_sample_ops(trainrt_graph *g, op_counters *counters);

/* With `counters` it is made of custom ops, and otherwise of the built-in ops that compute the same. */
trainrt_graph *gated_network(op_counters *counters, bool noisy);

#endif
