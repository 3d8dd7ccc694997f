/* Runs the real trainrt program under the injector, and looks at the files that it leaves. */
#ifndef TESTS_FAULTS_FAULTY_PROGRAM_H
#define TESTS_FAULTS_FAULTY_PROGRAM_H

#include "tests/cli/program.h"
#include "tests/faults/sweep.h"

/* Under the board as it stands. */
program program_run_faulty(const char *arguments);

typedef struct {
    uint64_t names;      /* a hash of the paths of all but the checkpoints and what lies beside them */
    uint64_t contents;   /* of the same files, without the times in metrics */
    int64_t newest_step; /* of a checkpoint, or 0 */
    char stray[256];     /* a draft or a staging folder, or empty */
    bool is_a_run;       /* it has a folder of checkpoints */
} folder_survey;

/* Of a scratch folder, which may be absent. */
folder_survey survey_folder(const char *name);

#endif
