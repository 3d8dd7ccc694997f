/* What an opened model owns beyond its settings, and the questions that the rest of models/ asks of it. */
#ifndef MODELS_OPENED_H
#define MODELS_OPENED_H

#include <jansson.h>

#include "base/error.h"
#include "base/string_list.h"
#include "base/token_list.h"
#include "models/hub/location.h"
#include "models/models.h"
#include "models/safetensors/weight_files.h"

#define LARGEST_LORA_RANK 1024

typedef enum { TABLE_EMBEDDING, TABLE_HEAD, TABLE_COUNT } token_table_kind;

/* The rows of a frozen table that an adapter replaces: PEFT's "trainable_token_indices". */
typedef struct {
    token_list tokens;
    int32_t stored_count; /* the first of them come with the adapter, and the others start as the table's */
} token_rows;

struct opened_model {
    trainrt_log *log;
    void *log_context;

    /* All NULL for a built-in model. */
    char *name;           /* as the user gave it */
    char *folder;         /* of the tokenizer and the processor */
    char *adapter_folder; /* only if an adapter was opened */
    base_origin base;     /* of the whole model's weights */
    const struct hub_architecture *architecture;
    json_t *config;
    json_t *adapter_config; /* only if an adapter was opened */
    weight_files *weights;  /* NULL for a configuration alone */
    string_list sources;    /* the folders and the configurations that were read */
    uint64_t weights_hash;
    bool has_weights_hash;

    bool is_tied_by_config; /* the weights may yet give the model a head of its own */
    token_list stop_tokens; /* those that the data teaches */
    token_rows token_rows[TABLE_COUNT];

    string_list frozen_patterns;
    int64_t lora_rank;
    double lora_scale;
    double lora_dropout;
    bool freezes_saved_modules; /* an adapter's "modules_to_save" */

    /* What the calls of models.h with such names ask for. */
    bool quantizes;
    bool evaluates_only;
    bool is_planned_as_folder;
    bool keeps_random_weights_wide;

    int64_t stored_classes;  /* 0 if the weights have no head */
    string_list class_names; /* empty: the configuration's stand, if their number is right */
    int64_t *head_rows; /* for each class its row in the stored head; NULL if that is the class's number */
    bool has_other_classes;
};

/* Never NULL: for a model that model_open did not make, it is all zero. */
const opened_model *opened_of(const model *self);
void model_say(const model *self, trainrt_log_level level, const char *format, ...) PRINTF_LIKE(3, 4);

/* The name in the graph of a transformer's table, which for a tied head is not there. */
const char *token_table_name(const model *self, token_table_kind kind);
/* The one that a table, its rows or its redirects belong to. */
token_table_kind token_table_of(const model *self, const char *name);

/* Whether a tensor of the graph belongs to the module that makes the predictions. */
bool is_in_head(const model *self, const char *name);
/* Whether a model with weights starts its classifier anew, from its initializer. */
bool has_new_head(const model *self);

#endif
