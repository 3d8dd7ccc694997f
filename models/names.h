/* From the name of a tensor in the graph to the names that it has in files. */
#ifndef MODELS_NAMES_H
#define MODELS_NAMES_H

#include "models/inventory.h"
#include "models/safetensors/weight_files.h"

/* PEFT puts this before the names in an adapter. */
#define ADAPTER_PREFIX "base_model.model."
/* Where an adapter replaces rows of a table and holds the table too, the table's name ends so. */
#define WRAPPED_TABLE_SUFFIX ".token_adapter.base_layer.weight"

enum {
    SPELLING_STORED, /* as an export has it */
    SPELLING_STORED_WITHOUT_PREFIX,
    SPELLING_MODULE, /* as transformers 5 has it in memory, and so as an adapter has it */
    SPELLING_GRAPH,
    SPELLING_OLDER,
    SPELLING_COUNT,
};

tensor_name name_from(const char *text);
/* With the first `from` in it replaced, if there is one. */
tensor_name name_replace(tensor_name name, const char *from, const char *to);
/* Without its last part. It must have a dot. */
tensor_name module_of(tensor_name name);
tensor_name spell(const model *self, const char *name, int32_t spelling);
tensor_name spell_for_adapter(const model *self, const char *name, int32_t spelling);

/* The second name that PyTorch has for a tensor of the graph, because two modules share it; or NULL. */
const char *tied_name_of(const model *self, const char *name);

/* Whether a tensor of the graph lies in one of the "modules_to_save", which PEFT trains whole. Both are false
 * for a model that is no adapter. */
bool adapter_saves_module(const model *self, const char *name);
/* Whether PEFT keeps the head tied to an embedding that is among them. */
bool adapter_ensures_tying(const model *self);

/* These look under any spelling, and give NULL if the files lack it. */
const stored_tensor *find_in_base(const model *self, const char *name);
const stored_tensor *find_in_adapter(const model *self, const char *name);
/* What is loaded into a tensor: an adapter's before the base model's, under its own name or a tied one. */
const stored_tensor *find_stored(const model *self, const char *name);
bool is_from_adapter(const stored_tensor *stored);
/* Whether model_load fills this tensor. */
bool is_loaded(const model *self, const model_tensor *tensor);

#endif
