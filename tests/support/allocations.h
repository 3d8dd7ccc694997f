/* Refuses one of the allocations of base/memory.h, and counts its blocks. Unlike the injector in
 * tests/faults/, it sees no other library's, so the code under test must report every refusal. */
#ifndef TESTS_SUPPORT_ALLOCATIONS_H
#define TESTS_SUPPORT_ALLOCATIONS_H

#include <stdbool.h>
#include <stdint.h>

/* With 1, the next. */
void allocations_refuse(int64_t ordinal);
/* Refuses none from here on. Returns whether one was refused. */
bool allocations_allow(void);
int64_t allocations_live(void);

#endif
