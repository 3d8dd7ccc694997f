/* What follows from the roles of an op's operands. */
#include "ops/graph/op.h"

#include <string.h>

char op_role(const char *roles, int32_t index)
{
    size_t last = strlen(roles) - 1;
    return roles[(size_t)index < last ? (size_t)index : last];
}

/* An op's outputs are all sums or none, and its bases stand together. */
int32_t op_base_of(const op_def *op, int32_t output)
{
    return (int32_t)(strchr(op->input_roles, ROLE_BASE) - op->input_roles) + output;
}

bool op_may_replace(const op_def *op, int32_t output, int32_t input)
{
    if (op_role(op->output_roles, output) == ROLE_SUM) {
        return input == op_base_of(op, output);
    }
    return output == 0 && input < 32 && (op->replaceable & INPUT_BIT(input)) != 0;
}
