/* Refuses Jansson's allocations, as malloc does when memory is short. */
#ifndef TESTS_BASE_JANSSON_FAULTS_H
#define TESTS_BASE_JANSSON_FAULTS_H

#include <stdbool.h>
#include <stdint.h>

/* With 1, the next, and with 0 none. If the shortage lasts, all later ones are refused too. */
void jansson_refuse(int64_t ordinal, bool is_lasting);
/* Refuses none from here on. Returns whether one was refused. */
bool jansson_allow(void);

#endif
