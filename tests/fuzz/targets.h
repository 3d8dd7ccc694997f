/* The fuzz targets. Each gives files to a reader as a user would, uses what comes back, and aborts if a
 * promise is broken. scripts/fuzz runs them under libFuzzer, and replay.c on their seeds. */
#ifndef TESTS_FUZZ_TARGETS_H
#define TESTS_FUZZ_TARGETS_H

#include "tests/fuzz/bundle.h"

/* The files lie in the working folder. It returns what the reader said of them. */
typedef trainrt_status fuzz_function(const bundle *files, trainrt_error *error);

fuzz_function fuzz_checkpoint, fuzz_images, fuzz_machine, fuzz_model, fuzz_options, fuzz_plan, fuzz_size,
    fuzz_text, fuzz_tokenizer, fuzz_trace;

/* The model that is planned for machines, and that checkpoints are loaded into. */
trainrt_graph *fuzz_tiny_graph(trainrt_error *error);
trainrt_trainer *fuzz_tiny_trainer(bool evaluates_only, trainrt_error *error);
/* One with bf16 state and a base. */
trainrt_trainer *fuzz_narrow_trainer(trainrt_error *error);

typedef struct {
    const char *name;
    fuzz_function *run;
    bool is_json; /* mostly */
} fuzz_target;

/* Ends with a row of zeros. */
extern const fuzz_target fuzz_targets[];

/* Unpacks the input into the working folder, which must be empty and is left so. */
trainrt_status fuzz_run(const fuzz_target *target, const uint8_t *input, size_t bytes, trainrt_error *error);

_Noreturn void fuzz_fail(const char *promise, const char *detail);
#define PROMISE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, ""))
/* For a call that must work once the files are accepted. It passes `error`. */
#define PROMISE_OK(call) ((call) == TRAINRT_OK ? (void)0 : fuzz_fail(#call, error->message))

/* Changes one JSON value or member and keeps the syntax, which random bytes seldom do. Gives the new size. */
size_t mutate_json(uint8_t *input, size_t bytes, size_t capacity, uint64_t seed);

#endif
