/* Compares signatures, with no knowledge of any op. */
#include "ops/graph/signature.h"

#include <string.h>

static int compare_bytes(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    if (a_bytes != b_bytes) {
        return a_bytes < b_bytes ? -1 : 1;
    }
    return a_bytes == 0 ? 0 : memcmp(a, b, a_bytes);
}

static int compare_types(const tensor_type *a, int32_t a_count, const tensor_type *b, int32_t b_count)
{
    return compare_bytes(a, (size_t)a_count * sizeof *a, b, (size_t)b_count * sizeof *b);
}

int signature_compare(const op_signature *a, const op_signature *b)
{
    int order = strcmp(a->op, b->op);
    order = order != 0 ? order : compare_types(a->inputs, a->input_count, b->inputs, b->input_count);
    order = order != 0 ? order : compare_types(a->outputs, a->output_count, b->outputs, b->output_count);
    return order != 0
               ? order
               : compare_bytes(a->settings.data, a->settings.bytes, b->settings.data, b->settings.bytes);
}
