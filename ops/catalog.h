/* The catalog of built-in layers. */
#ifndef OPS_CATALOG_H
#define OPS_CATALOG_H

#include "ops/graph/op.h"

/* The message of a failure lists the layers. */
trainrt_status catalog_find(const char *name, const op_def **op, trainrt_error *error);

#endif
