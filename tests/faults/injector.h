/* Makes calls of the C library fail on command. The injector stands in front of the C library, either linked
 * into a test or preloaded into the trainrt program, and a board in shared memory tells it what to do.
 *
 * It fails the calls of trainrt, zlib, Jansson, xxHash and the decoders of data. It spares oneDNN and OpenMP,
 * which end the process when they are refused. It also gives trainrt a clock that advances by the call, so
 * that every run makes the same plans, and so the same calls. */
#ifndef TESTS_FAULTS_INJECTOR_H
#define TESTS_FAULTS_INJECTOR_H

#include <errno.h>
#include <stdbool.h>

#include "trainrt.h"

/* Names the board's file for a preloaded injector. */
#define BOARD_VARIABLE "TRAINRT_FAULT_BOARD"

typedef enum { USES_MEMORY = 1, READS_FILES = 2, WRITES_FILES = 4, REMOVES_FILES = 8 } call_family;

/* The name, the family, and the errno value of a failure. */
#define FOR_EACH_CALL(DO)                                                                                    \
    DO(ALLOCATE, USES_MEMORY, ENOMEM)                                                                        \
    DO(MAP, USES_MEMORY, ENOMEM)                                                                             \
    DO(START_THREAD, USES_MEMORY, EAGAIN)                                                                    \
    DO(OPEN, READS_FILES, EMFILE)                                                                            \
    DO(READ, READS_FILES, EIO)                                                                               \
    DO(READ_AT, READS_FILES, EIO)                                                                            \
    DO(LIST, READS_FILES, EIO)                                                                               \
    DO(INSPECT, READS_FILES, EIO)                                                                            \
    DO(CONTROL, READS_FILES, EMFILE)                                                                         \
    DO(LOCK, READS_FILES, ENOLCK)                                                                            \
    DO(CREATE, WRITES_FILES, ENOSPC)                                                                         \
    DO(MAKE_FOLDER, WRITES_FILES, ENOSPC)                                                                    \
    DO(RESIZE, WRITES_FILES, ENOSPC)                                                                         \
    DO(WRITE, WRITES_FILES, ENOSPC)                                                                          \
    DO(WRITE_AT, WRITES_FILES, ENOSPC)                                                                       \
    DO(SYNC, WRITES_FILES, ENOSPC)                                                                           \
    DO(RENAME, WRITES_FILES, ENOSPC)                                                                         \
    DO(CLOSE, WRITES_FILES, ENOSPC)                                                                          \
    DO(REMOVE, REMOVES_FILES, EIO)

#define CALL_CONSTANT(name, family, cause) CALL_##name,
typedef enum { FOR_EACH_CALL(CALL_CONSTANT) CALL_COUNT } call_kind;

/* One call of a run. The main thread counts apart from the rest, whose order varies. */
typedef struct {
    call_kind kind;
    bool is_in_background;
    int64_t ordinal; /* from 1 */
} call_place;

typedef enum {
    FAULT_NONE,
    FAULT_ABSENT, /* only from injector_effect: the injector is off, or spares this caller */
    FAULT_ONCE,
    FAULT_LASTING, /* every later call of the family fails too, as on a full disk */
    FAULT_KILL,    /* the process dies in place of the call */
    /* From here on, reads of this kind and thread deliver other bytes. A write changes the memory that it is
     * given, as faulty RAM would, so no checksum shows it. */
    FAULT_CORRUPTING,
    FAULT_HALTING, /* at no place: all reads and writes are short, and those at an offset are interrupted */
} fault_effect;

typedef struct {
    fault_effect effect;
    call_place place;
    int cause; /* an errno value, or 0 for the call's usual one */
} fault;

enum { MOST_PATHS = 16384 };

typedef struct {
    fault wanted;
    int allocation_depth; /* the frames that tell one allocation's path from another; with 0 none is noted */
    int64_t free_disk_bytes; /* what statvfs reports, unless this is 0 */
    _Atomic bool is_over;    /* nothing more fails */

    _Atomic int64_t counts[CALL_COUNT][2];
    _Atomic int64_t strikes;
    _Atomic int64_t live_blocks; /* of base/memory.h, where it uses jemalloc */
    char struck_stack[1024];     /* of the first strike, for addr2line */

    /* The first call that came by each path through the code. A hash table; 0 is a free slot. */
    _Atomic uint64_t path_hashes[MOST_PATHS];
    call_place paths[MOST_PATHS];
} fault_board;

/* For a test that links the injector. NULL turns it off. */
TRAINRT_API void injector_use(fault_board *board);

/* From the calls' stand-ins to the injector. `caller` is the address that the call returns to. */

/* Counts the call. Returns true, and sets errno, if it is to fail. */
bool injector_strikes(call_kind kind, const void *caller);
/* The effect that is wanted for this caller's calls. */
fault_effect injector_effect(const void *caller);
int64_t injector_free_disk_bytes(void);
void injector_count_strike(void);
void injector_count_blocks(int change);
/* The function that the next library has under this name. */
void *injector_find_next(const char *name);

typedef struct {
    const char *name;
    call_family family;
    int cause;
} call_facts;

#define CALL_FACTS(name, family, cause) {#name, family, cause},

static inline call_facts call_describe(call_kind kind)
{
    static const call_facts facts[] = {FOR_EACH_CALL(CALL_FACTS)};
    return facts[kind];
}

#endif
