/* A shuffled order that takes no memory. */
#ifndef DATA_SHUFFLE_H
#define DATA_SHUFFLE_H

#include <stdint.h>

/* The item at `index` in the permutation of 0 to `count` - 1 that `key` names. */
int64_t shuffle_index(uint64_t key, int64_t count, int64_t index);

#endif
