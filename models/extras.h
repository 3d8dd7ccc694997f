/* What an opened model owns beyond its settings, and the questions that the rest of models/ asks of it. */
#ifndef MODELS_EXTRAS_H
#define MODELS_EXTRAS_H

#include <jansson.h>

#include "base/error.h"
#include "models/hub/architecture.h"
#include "models/hub/weight_files.h"
#include "models/models.h"

#define LARGEST_LORA_RANK 1024

typedef struct {
    char **items;
    int32_t count;
    int32_t capacity;
} text_list;

struct model_extras {
    trainrt_log *log;
    void *log_context;

    /* All NULL for a built-in model. */
    char *name;      /* as the user gave it */
    char *base_name; /* by which another program finds the weights: a hub name or an absolute path */
    char *folder;
    const hub_architecture *architecture;
    json_t *config;
    json_t *adapter_config; /* only if an adapter was opened */
    weight_files *weights;  /* NULL for a configuration alone */
    text_list sources;      /* the folders and the configurations that were read */
    uint64_t weights_hash;
    bool has_weights_hash;

    int32_t *stop_tokens; /* those that the data teaches */
    int32_t stop_token_count;

    text_list frozen_patterns;
    int64_t lora_rank;
    double lora_scale;
    double lora_dropout;

    int64_t stored_classes; /* 0 if the weights have no head */
    text_list class_names;  /* empty: the configuration's stand, if their number is right */
    int64_t *head_rows; /* for each class its row in the stored head; NULL if that is the class's number */
    bool has_other_classes;
};

/* Never NULL: a model that was not opened has extras that are all zero. */
const model_extras *extras_of(const model *self);
const hub_architecture *architecture_of(const model *self);
void model_say(const model *self, trainrt_log_level level, const char *format, ...) PRINTF_LIKE(3, 4);

trainrt_status text_list_add(text_list *list, const char *text, trainrt_error *error);
void text_list_clear(text_list *list);

/* Whether a tensor of the graph belongs to the module that makes the predictions. */
bool is_in_head(const model *self, const char *name);
/* Whether a model with weights starts its classifier from first values. */
bool has_new_head(const model *self);

#endif
