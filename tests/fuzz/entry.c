/* What libFuzzer calls. It leaves flags with two dashes alone, so --target=NAME chooses the target. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "tests/fuzz/targets.h"

#define TARGET_FLAG "--target="

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t bytes, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *input, size_t bytes, size_t capacity);

static const fuzz_target *target;
static char folder[512];

static void remove_folder(void)
{
    rmdir(folder);
}

/* The working folder changes, so the paths that libFuzzer is given must be absolute. */
int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    for (int i = 1; i < *count; i++) {
        const char *flag = (*arguments)[i];
        for (const fuzz_target *each = fuzz_targets; each->name; each++) {
            if (span_begins_with(span_of_text(flag), span_of_text(TARGET_FLAG)) &&
                text_equal(flag + strlen(TARGET_FLAG), each->name)) {
                target = each;
            }
        }
    }
    if (!target) {
        fputs("name a target of tests/fuzz/targets.c with " TARGET_FLAG "NAME\n", stderr);
        exit(2);
    }
    snprintf(folder, sizeof folder, "%s/trainrt-fuzz-XXXXXX", file_scratch_folder());
    PROMISE(mkdtemp(folder) && chdir(folder) == 0);
    atexit(remove_folder);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes)
{
    trainrt_error error;
    fuzz_run(target, input, bytes, &error);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t bytes, size_t capacity, unsigned seed)
{
    /* An input goes through up to five mutations in a row, and one bad byte spoils all that follow. */
    bool keeps_syntax = target->is_json && bytes > 0 && seed % 4 != 0;
    return keeps_syntax ? mutate_json(input, bytes, capacity, seed)
                        : LLVMFuzzerMutate(input, bytes, capacity);
}
