/* The reason for one of a plan's choices, as figures. A long step has hundreds of thousands, and few are ever
 * read, so a reason is put into words only when someone asks for it. */
#ifndef PLANNER_FORMAT_REASON_H
#define PLANNER_FORMAT_REASON_H

#include <stdint.h>

/* What became of the tensor. */
typedef enum {
    REASON_ROOM_FOR_ALL,
    REASON_KEPT,
    REASON_SWAPPED,
    REASON_SWAPPED_UNCHANGED, /* it needed no copy out */
    REASON_STARTS_AWAY,       /* state that is off the device between steps */
    REASON_STAYS_AWAY,        /* state that never comes to the device */
    REASON_ENDS_AWAY,
    REASON_RECOMPUTED,
    REASON_FEEDS_REPLAY,
} reason_opening;

/* Where it waits while it is off the device. */
typedef enum { WAITS_ON_HOST, WAITS_ON_DISK, WAITS_IN_FILE } reason_refuge;

/* What else the sentence says, as bits. */
enum {
    REMARK_SWAP_COST = 1,
    REMARK_REPLAY_COST = 2,
    REMARK_RUNS_ONCE = 4,
    REMARK_HOST_IS_FULL = 8,
    REMARK_SPARES_DISK = 16,
    REMARK_OVERRIDE = 32,
    REMARK_RULE = 64,
};

typedef struct {
    int64_t bytes;
    float idle_seconds;
    float link_seconds; /* of its copies, made or avoided; and likewise the next two */
    float disk_seconds;
    float replay_seconds;
    int32_t next_op; /* these two are offsets of names in a pool of names */
    int32_t producer;
    uint8_t opening; /* a reason_opening */
    uint8_t refuge;  /* a reason_refuge */
    uint8_t remarks;
} reason_figures;

typedef struct {
    char text[640];
} reason_text;

/* A sentence without the tensor's name. `names` begins with that of the policy whose rule chose. */
reason_text reason_words(const reason_figures *reason, const char *names);

#endif
