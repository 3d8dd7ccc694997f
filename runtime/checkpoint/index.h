/* A checkpoint's index: which of a trainer's tensors it lists, in what order, and the text of each entry. */
#ifndef RUNTIME_CHECKPOINT_INDEX_H
#define RUNTIME_CHECKPOINT_INDEX_H

#include "base/span.h"
#include "runtime/trainer/state/tensors.h"

typedef struct {
    trainrt_kind kind;
    tensor_type type;
    const char *name;
    bool is_in_base;   /* the checkpoint has no data for it */
    uint64_t checksum; /* of the stored bytes, if it is in the base */
} index_entry;

/* Indices of the trainer's named tensors, in the order of the file. */
typedef struct {
    int32_t *items; /* for memory_free */
    int32_t count;
} state_order;

/* Refuses a trainer that is between micro-batches, since their sums are not listed. */
trainrt_status index_order_state(const trainrt_trainer *trainer, state_order *order, trainrt_error *error);

/* The entry of a tensor whose data the checkpoint holds. */
index_entry index_entry_of(const named_tensor *tensor);
/* Appends the entry's text, with the zero that ends it. */
trainrt_status index_append(byte_list *index, const index_entry *entry, trainrt_error *error);
/* Whether `text` is an entry of that version. Its name then points into the text. */
bool index_parse(const char *text, int64_t version, index_entry *entry);

typedef struct {
    char text[384];
} entry_text;

/* For messages: "parameter 768x3072 h.0.mlp.c_proj.weight", or "nothing" for NULL. */
entry_text index_describe(const index_entry *entry);

#endif
