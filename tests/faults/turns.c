/* Goes through the kinds of call, and through the calls of each kind until one is not reached. */
#include "tests/faults/turns.h"

#include "tests/faults/sweep.h"

bool turn_begin(fault_turn *turn)
{
    if (turn->place.kind == CALL_COUNT) {
        return false;
    }
    turn->place.ordinal++;
    turn->board = board_prepare((fault){.effect = FAULT_ONCE, .place = turn->place});
    injector_use(turn->board);
    return true;
}

bool turn_end(fault_turn *turn)
{
    injector_use(NULL);
    if (turn->board->strikes == 0) {
        turn->place = (call_place){.kind = turn->place.kind + 1};
        return false;
    }
    turn->failures++;
    return true;
}
