/* The contracts and settings of the ops that look rows up.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_EMBEDDING_H
#define OPS_LAYERS_EMBEDDING_H

#include "ops/graph/signature.h"

/* embedding: ids i32 [R], table [V, C] W, base? -> y [R, C] T: row id - `first_class` of the table, or 0
 *   if there is no such row. */
enum { EMBEDDING_IDS, EMBEDDING_TABLE, EMBEDDING_BASE };

/* embedding_backward: dy [R, C] T, ids, base? -> dtable [V, C]. The positions that hold `padding_id` add
 *   nothing. */
enum { EMBEDDING_BACKWARD_DY, EMBEDDING_BACKWARD_IDS, EMBEDDING_BACKWARD_BASE };

typedef struct {
    int64_t padding_id; /* negative for none */
} embedding_settings;

/* positions: () -> i32 [R] = (`first_row` + r) % `length`. */
typedef struct {
    int64_t length;
} positions_settings;

/* redirect_ids: ids i32 [R], redirects [V] -> i32 [R]. An id in [0, V) whose entry is from 1 to `count`
 *   becomes V - 1 + the entry, rounded down. Every other id stays. */
enum { REDIRECT_IDS, REDIRECT_TABLE };

typedef struct {
    int64_t count;
} redirect_settings;

#endif
