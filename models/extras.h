/* What an opened model owns beyond its settings, and the questions that the rest of models/ asks of it. */
#ifndef MODELS_EXTRAS_H
#define MODELS_EXTRAS_H

#include <jansson.h>

#include "base/error.h"
#include "models/hub/architecture.h"
#include "models/hub/location.h"
#include "models/hub/weight_files.h"
#include "models/models.h"

#define LARGEST_LORA_RANK 1024

typedef struct {
    char **items;
    int32_t count;
    int32_t capacity;
} text_list;

typedef struct {
    int32_t *items; /* for memory_free */
    int32_t count;
    int32_t capacity;
} token_list;

typedef enum { TABLE_EMBEDDING, TABLE_HEAD, TABLE_COUNT } token_table_kind;

/* The rows of a frozen table that an adapter replaces: PEFT's "trainable_token_indices". */
typedef struct {
    token_list tokens;
    int32_t stored_count; /* the first of them come with the adapter, and the others start as the table's */
} token_rows;

struct model_extras {
    trainrt_log *log;
    void *log_context;

    /* All NULL for a built-in model. */
    char *name;           /* as the user gave it */
    char *folder;         /* of the tokenizer and the processor */
    char *adapter_folder; /* only if an adapter was opened */
    base_origin base;     /* of the whole model's weights */
    const hub_architecture *architecture;
    json_t *config;
    json_t *adapter_config; /* only if an adapter was opened */
    weight_files *weights;  /* NULL for a configuration alone */
    text_list sources;      /* the folders and the configurations that were read */
    uint64_t weights_hash;
    bool has_weights_hash;

    bool is_tied_by_config; /* the weights may yet give the model a head of its own */
    token_list stop_tokens; /* those that the data teaches */
    token_rows token_rows[TABLE_COUNT];

    text_list frozen_patterns;
    int64_t lora_rank;
    double lora_scale;
    double lora_dropout;
    bool freezes_saved_modules; /* an adapter's "modules_to_save" */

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

trainrt_status token_list_add(token_list *list, int32_t token, trainrt_error *error);
/* Its last place in the list, or -1. */
int32_t token_list_find(const token_list *list, int64_t token);

/* The name in the graph of a transformer's table, which for a tied head is not there. */
const char *token_table_name(const model *self, token_table_kind kind);
/* The one that a table, its rows or its redirects belong to. */
token_table_kind token_table_of(const model *self, const char *name);

/* Whether a tensor of the graph belongs to the module that makes the predictions. */
bool is_in_head(const model *self, const char *name);
/* Whether a model with weights starts its classifier from first values. */
bool has_new_head(const model *self);

#endif
