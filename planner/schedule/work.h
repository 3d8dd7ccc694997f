/* The planner's effort is counted in units of work and never by a clock, so that a request gives the same
 * plan on any machine. Each loop charges one of these weights for a call or for an item: WORK_REORDER for
 * a call of reorder_copies, and WORK_REORDER_TASK for each task in it.
 *
 * A weight is an estimate of nanoseconds, and was not measured by itself. docs/planner.md compares their
 * sum with the time taken. The count decides when each stage stops and also seeds the packer, so changing
 * any weight changes plans. */
#ifndef PLANNER_SCHEDULE_WORK_H
#define PLANNER_SCHEDULE_WORK_H

/* The search. */
enum {
    WORK_MOVE = 40,  /* drawing a move */
    WORK_SHIFT = 60, /* beginning a shift */
    WORK_DRAW_GAP = 35,
    WORK_DRAW_STATE = 10,
    WORK_DRAW_REPLAY = 12,
    WORK_HOP = 2,           /* passing one run or use in a list */
    WORK_FIND_USE = 15,     /* the binary search for one operand's use */
    WORK_EDIT_RUN = 30,     /* adding or removing a run */
    WORK_EDIT_OPERAND = 25, /* and each of its operands */
    WORK_COUNT_USE = 14,    /* working out a use's effects again */
    WORK_REFRESH_RUN = 3,   /* adding a run to its bucket's sums */
    WORK_ESTIMATE = 20,
    WORK_ESTIMATE_TWO_BUCKETS = 3,
    WORK_STALL_BUCKET = 5,
    WORK_STORE_USE = 20, /* from a timeline to a schedule */
    WORK_TIME_USE = 20,  /* timing that schedule */
};

/* Construction. */
enum {
    WORK_CUT_STEP = 4,        /* passing an arc or a node of the network */
    WORK_CONSTRUCT_USE = 150, /* making a schedule, with its swaps, and timing it */
};

/* The baseline policies. */
enum {
    WORK_LABEL_OPERAND = 150,
    WORK_CAPUCHIN_OPERAND = 8, /* pricing a replay */
    WORK_DTR_OPERAND = 4,      /* visiting a neighbour */
    WORK_DTR_CANDIDATE = 6,
    WORK_SWAPADVISOR_USE = 90, /* making and timing a schedule */
};

/* Lowering. */
enum {
    WORK_LOWER_USE = 50, /* timing a schedule with a new timer */
    WORK_ALLOCATE_USE = 60,
    WORK_OCCUPY = 40,
    RANGES_PER_WORK = 8, /* that an occupied range pushes along */
    WORK_HOLE_RANGE = 2,
    WORK_WINDOW_RANGE = 25,
    WORK_REORDER = 1000,
    WORK_REORDER_TASK = 500,
    WORK_SPILL_COPY = 400,
    WORK_SIMULATE = 2000,
    WORK_SIMULATE_TASK = 200,
};

/* Packing. */
enum {
    WORK_PACK = 1000, /* preparing a job */
    WORK_PACK_BLOCK = 300,
    WORK_LOAD_BLOCK = 5,
    WORK_GREEDY = 200, /* one greedy pass, with its sort */
    WORK_GREEDY_BLOCK = 150,
    WORK_SKYLINE_NODE = 6,
    WORK_SKYLINE_STRETCH = 60,
    WORK_INSERT = 40,
    WORK_SWEEP_BLOCK = 3, /* passing a live block */
    WORK_SWEEP_HOLE = 40,
    WORK_TAKE_RANGE = 20, /* adding a block to one node of first fit's tree */
    WORK_HOLE_STEP = 3,
    WORK_REPAIR = 100, /* placing one block again */
    WORK_REPAIR_BLOCK = 3,
    WORK_REPAIR_NEIGHBOUR = 20,
    WORK_REPAIR_SHIFT = 2,
    WORK_NODE = 50, /* one node of the exact search */
    WORK_NODE_BLOCK = 6,
    WORK_NODE_SECTION = 4,
    WORK_SURVEY_BLOCK = 6,
    WORK_SORTED_BLOCK = 3,
    WORK_REFUSED_BLOCK = 2,
};

#endif
