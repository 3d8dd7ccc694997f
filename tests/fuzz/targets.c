/* The table of fuzz targets, and what all of them promise. */
#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>

/* Targets that share a function differ in their seeds. */
const fuzz_target fuzz_targets[] = {
    {"arrays", fuzz_images, false},
    {"chat", fuzz_text, true},
    {"checkpoint", fuzz_checkpoint, false},
    {"config", fuzz_model, true},
    {"images", fuzz_images, true},
    {"machine", fuzz_machine, true},
    {"options", fuzz_options, false},
    {"plan", fuzz_plan, true},
    {"size", fuzz_size, false},
    {"table", fuzz_text, false},
    {"text", fuzz_text, true},
    {"tokenizer", fuzz_tokenizer, true},
    {"tokens", fuzz_text, false},
    {"trace", fuzz_trace, true},
    {"weights", fuzz_model, true},
    {0},
};

_Noreturn void fuzz_fail(const char *promise, const char *detail)
{
    fprintf(stderr, "a promise is broken: %s\n%s\n", promise, detail);
    abort();
}

trainrt_status fuzz_run(const fuzz_target *target, const uint8_t *input, size_t bytes, trainrt_error *error)
{
    bundle files = bundle_unpack((text_span){(const char *)input, (int64_t)bytes});
    *error = (trainrt_error){0};
    trainrt_status status = target->run(&files, error);
    bundle_remove(&files);
    /* A small file must never look like a lack of memory, a failing disk or a bug. */
    if (status != TRAINRT_OK && status != TRAINRT_INVALID && status != TRAINRT_DOES_NOT_FIT) {
        fuzz_fail("a bad file is refused as such", error->message);
    }
    PROMISE(status == TRAINRT_OK || (error->status == status && error->message[0] != '\0'));
    return status;
}
