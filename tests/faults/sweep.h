/* Runs a job once for each of its calls, with that call failing.
 *
 * TRAINRT_FAULTS_JOBS is a pattern for the names of the tests, and TRAINRT_FAULTS says which calls fail:
 *
 *     unset   a seeded sample of "sites"
 *     files   of the calls on files, the first that comes by each path through the code
 *     sites   those, and the first allocation at each place
 *     paths   those, and the first allocation by each path
 *     all     every call
 */
#ifndef TESTS_FAULTS_SWEEP_H
#define TESTS_FAULTS_SWEEP_H

#include "base/text.h"
#include "tests/faults/injector.h"
#include "tests/support/testing.h"

/* The one board of this test program, cleared and with this fault on it. */
fault_board *board_prepare(fault wanted);
test_path board_path(void);

typedef struct {
    char text[2048];
} complaint;

#define COMPLAIN(wrong, ...) text_append((wrong)->text, sizeof(wrong)->text, __VA_ARGS__)

/* Runs the job under the board. Leaves `wrong` empty if all was as it should be. A board with no fault comes
 * first, and tells the job what is right. */
typedef void faulty_job(void *context, fault_board *board, complaint *wrong);

typedef struct {
    faulty_job *run;
    void *context;
    int memory_samples; /* how many runs the sample has of each */
    int file_samples;
    bool can_be_killed;
} sweep_options;

/* Prints every complaint, and then fails the test if there was one. */
void sweep(sweep_options options);
/* Applies TRAINRT_FAULTS_JOBS. Call it before the tests run. */
void sweep_choose_jobs(void);

/* Whether a message tells of the fault that was wanted. */
bool names_the_cause(const char *message, fault wanted);

#endif
