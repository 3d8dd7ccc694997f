/* Fails each call of a short stretch of code once, in a test that links the injector:
 *
 *     for (fault_turn turn = {0}; turn_begin(&turn);) {
 *         trainrt_status status = attempt();
 *         bool has_failed = turn_end(&turn);
 *     }
 */
#ifndef TESTS_FAULTS_TURNS_H
#define TESTS_FAULTS_TURNS_H

#include "tests/faults/injector.h"

typedef struct {
    call_place place;
    fault_board *board;
    int failures; /* so far */
} fault_turn;

/* Returns false once every call has had its turn. */
bool turn_begin(fault_turn *turn);
/* Returns whether a call failed. In some turns none does. */
bool turn_end(fault_turn *turn);

#endif
