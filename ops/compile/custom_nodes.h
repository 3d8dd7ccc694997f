/* The expansion of a custom op. */
#ifndef OPS_COMPILE_CUSTOM_NODES_H
#define OPS_COMPILE_CUSTOM_NODES_H

#include "ops/compile/expand.h"

void custom_expand(expansion *e);

#endif
