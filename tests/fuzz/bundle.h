/* A fuzzer's input is one string of bytes, but a model or a data set is several files. A bundle has a line of
 * options for the target, and then each file after a line such as "@@ tokenizer.json". */
#ifndef TESTS_FUZZ_BUNDLE_H
#define TESTS_FUZZ_BUNDLE_H

#include "base/token_list.h"

#define BUNDLE_MARK "\n@@ "

enum { BUNDLE_MOST_FILES = 12, BUNDLE_NAME_BYTES = 64 };

typedef struct {
    char options[BUNDLE_NAME_BYTES];
    char names[BUNDLE_MOST_FILES][BUNDLE_NAME_BYTES]; /* the first is "" if there are none */
    text_span contents[BUNDLE_MOST_FILES];
    int count;
} bundle;

/* Writes the files into the working folder, but none whose name could lead out of it. Lengths and checksums
 * are set right, so that a mutation gets past them: a safetensors file is given as its header alone, or with
 * a zero byte and its data after that. */
bundle bundle_unpack(text_span input);
void bundle_remove(const bundle *files);

bool bundle_has_option(const bundle *files, const char *word);

#endif
