/* What the tests of models share: opening, training and exporting tiny ones. */
#ifndef TESTS_MODELS_SUPPORT_H
#define TESTS_MODELS_SUPPORT_H

#include <jansson.h>

#include "models/models.h"
#include "tests/support/testing.h"

#define BATCH 2
#define SEQUENCE 8

#define TINY_TRANSFORMER "layers=2 width=16 heads=2"
#define TINY_LANGUAGE_MODEL TINY_TRANSFORMER " vocab=50 context=16"
#define TINY_VIT TINY_TRANSFORMER " image=8 patch=4 classes=3"

/* `assignments` are separated by spaces. Opening a model empties the log. */
model open_model(const char *name, const char *assignments);
/* With an adapter of rank 2. */
model with_lora(test_path folder);
/* All that the models have said since. */
const char *logged(void);

/* It is bound to the model's files, but has not started. `options` need only what differs from the usual. */
trainrt_trainer *trainer_without_inputs(const model *network, trainrt_trainer_options options,
                                        const char *device);
/* These two have inputs written that are the same every time. */
trainrt_trainer *trainer_with(const model *network, trainrt_trainer_options options, const char *device);
trainrt_trainer *trainer_on(const model *network, const char *device);
/* On ref, with the model's weights loaded. */
trainrt_trainer *trainer_of(const model *network);
/* Gives the loss of the last step. */
double train(trainrt_trainer *trainer, int steps);
float evaluate(trainrt_trainer *trainer);
/* Opens a model and evaluates it. */
float stored_loss(test_path folder);

typedef struct {
    trainrt_shape shape;
    int64_t count;
    float *values; /* for memory_free */
} tensor_copy;

trainrt_tensor_report find_tensor(const trainrt_trainer *trainer, const char *name);
bool lies_in_file(const trainrt_trainer *trainer, const char *name);
/* These give floats, whatever the tensor's dtype. */
tensor_copy read_tensor(trainrt_trainer *trainer, const char *name);
float element_of(trainrt_trainer *trainer, const char *name, int64_t index);
bool is_same_tensor(trainrt_trainer *a, trainrt_trainer *b, const char *name);
/* Every parameter and buffer of `a`. */
void assert_same_weights(trainrt_trainer *a, trainrt_trainer *b);

/* A scratch folder that is new and empty. */
test_path new_folder(void);
test_path make_folder(test_path parent, const char *name);
test_path path_in(test_path folder, const char *name);
void write_file(test_path path, const void *data, size_t bytes);
/* With ' for ", so that JSON reads well in C. */
void write_json(test_path path, const char *text);
/* For json_decref. */
json_t *read_json(test_path path);
/* Sets a key of a file's object, in the notation of write_json. NULL removes the key. */
void change_json(test_path path, const char *key, const char *setting);
/* The same notation as write_json. */
void assert_json(const json_t *object, const char *key, const char *expected);

test_path export_of(const model *network, trainrt_trainer *trainer, model_export_options options);
/* The folder of a built-in model after one step. */
test_path saved_model(const char *name, const char *assignments);
/* The folder of an adapter for the model of that name, after two steps. */
test_path saved_adapter(const char *base_name);

#endif
