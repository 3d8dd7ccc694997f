/* The built-in models: choosing one, changing its settings and building its graph. */
#ifndef MODELS_MODELS_H
#define MODELS_MODELS_H

#include <stdbool.h>

#include "trainrt.h"

/* Every model has these two inputs. A language model's are both batch x sequence of i32. An image model's are
 * f32 pixels, by row, column and channel, and an i32 label for each image. A negative target is ignored. */
#define MODEL_INPUTS "inputs"
#define MODEL_TARGETS "targets"
/* And these f32 scalars as outputs: the mean loss, the right guesses and the targets that counted. */
#define MODEL_LOSS "loss"
#define MODEL_CORRECT "correct"
#define MODEL_COUNT "count"

#define RESNET_STAGES 4

/* The numbers that tell the models of a family apart. A family reads only some of them. */
typedef struct {
    int64_t layers;
    int64_t width;
    int64_t heads;
    int64_t vocabulary;
    int64_t context;
    int64_t image_height;
    int64_t image_width;
    int64_t channels;
    int64_t classes;
    int64_t blocks; /* not 0: replaces each count in `stage_blocks` */
    int64_t stage_blocks[RESNET_STAGES];
    double dropout;
} model_settings;

typedef struct model_family model_family;

/* A plain value, which owns nothing. Copy a built-in one and change the copy. */
typedef struct {
    const char *name;
    const char *summary;
    const model_family *family;
    model_settings settings;
    uint32_t chosen_keys; /* those that model_set changed */
} model;

/* From index 0; NULL past the last. */
const model *model_at(int32_t index);
/* NULL if there is none of that name. */
const model *model_find(const char *name);
bool model_reads_tokens(const model *self);

/* Applies "KEY=VALUE". */
trainrt_status model_set(model *self, const char *assignment, trainrt_error *error);
/* Takes the input size and the classes from a data set. Fails if model_set chose something that conflicts. */
trainrt_status model_fit_images(model *self, int64_t height, int64_t width, int64_t channels, int64_t classes,
                                trainrt_error *error);

typedef struct {
    const char *key;
    const char *summary;
    bool has_value; /* `blocks` has none while the stages keep their own counts */
    double value;
} model_setting_report;

/* The keys that apply to this model, from index 0; false past the last. With NULL, all keys and no values. */
bool model_setting_at(const model *self, int32_t index, model_setting_report *report);

/* `sequence` counts only for a language model. The caller destroys the graph. */
trainrt_status model_build(const model *self, int64_t batch, int64_t sequence, trainrt_graph **graph,
                           trainrt_error *error);

#endif
