/* Tiny models in NF4, in the forms that bitsandbytes saves. */
#ifndef TESTS_MODELS_NF4_FOLDERS_H
#define TESTS_MODELS_NF4_FOLDERS_H

#include "tests/models/support.h"

#define NF4_CONFIG "{'quant_method': 'bitsandbytes', 'load_in_4bit': true, 'bnb_4bit_quant_type': 'nf4'}"

typedef struct {
    const char *name;
    const char *assignments;
    const char *quantized; /* a part of the names of the weights in 4 bits */
    int64_t block_elements;
    bool is_nested;
    bool is_transposed;
    trainrt_dtype storage;
    const char *damage; /* keys that replace those of each description */
} folder_recipe;

typedef struct {
    test_path quantized;
    test_path floats; /* the same model */
} twin_folders;

twin_folders make_twins(folder_recipe recipe);

#endif
