/* Writes and parses the entries of a checkpoint's index, which look like these:
 *
 *   parameter f32 768x3072 h.0.mlp.c_proj.weight
 *   base bf16 768x3072 9f0c2d41e6b7a358 h.1.mlp.c_proj.weight
 *   parameter 768x3072 h.0.mlp.c_proj.weight                     in version 1, where all state is f32 */
#include "runtime/checkpoint/index.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/dtype.h"
#include "base/text.h"

#define BASE_LABEL "base"
#define CHECKSUM_DIGITS 16
#define WORD_BYTES (32 * TRAINRT_MAX_RANK)

/* The file's order. The optimizer comes last, so a trainer that has none needs only the start of the data. */
static const struct {
    trainrt_kind kind;
    const char *label;
} GROUPS[] = {{TRAINRT_PARAMETER, "parameter"}, {TRAINRT_BUFFER, "buffer"}, {TRAINRT_OPTIMIZER, "optimizer"}};

trainrt_status index_order_state(const trainrt_trainer *trainer, state_order *order, trainrt_error *error)
{
    const step_graph *g = trainer_graph(trainer);
    if (trainer->micro_batches.count > 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "a checkpoint cannot be saved or loaded between trainrt_trainer_accumulate and the step");
    }
    *order = (state_order){NEW_ARRAY(int32_t, g->named_count), 0};
    if (order->items == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (size_t group = 0; group < COUNT_OF(GROUPS); group++) {
        for (int32_t i = 0; i < g->named_count; i++) {
            if (g->named[trainer->by_name[i]]->kind == GROUPS[group].kind) {
                order->items[order->count++] = trainer->by_name[i];
            }
        }
    }
    return TRAINRT_OK;
}

index_entry index_entry_of(const named_tensor *tensor)
{
    return (index_entry){.kind = tensor->kind, .type = tensor->type, .name = tensor->name};
}

/* ---- Writing ---- */

static const char *label_of(trainrt_kind kind)
{
    size_t group = 0;
    while (group + 1 < COUNT_OF(GROUPS) && GROUPS[group].kind != kind) {
        group++;
    }
    return GROUPS[group].label;
}

static void append_shape(entry_text *text, const tensor_type *type)
{
    for (int32_t axis = 0; axis < type->rank; axis++) {
        text_append(text->text, sizeof text->text, "%c%" PRId64, axis == 0 ? ' ' : 'x', type->dims[axis]);
    }
}

trainrt_status index_append(byte_list *index, const index_entry *entry, trainrt_error *error)
{
    entry_text head = {""};
    text_append(head.text, sizeof head.text, "%s %s", entry->is_in_base ? BASE_LABEL : label_of(entry->kind),
                dtype_name(entry->type.dtype));
    append_shape(&head, &entry->type);
    if (entry->is_in_base) {
        text_append(head.text, sizeof head.text, " %0*" PRIx64, CHECKSUM_DIGITS, entry->checksum);
    }
    text_append(head.text, sizeof head.text, " ");
    TRY(byte_list_append(index, span_of_text(head.text), error));
    return byte_list_append(index, (text_span){entry->name, (int64_t)strlen(entry->name) + 1}, error);
}

entry_text index_describe(const index_entry *entry)
{
    entry_text text = {""};
    text_append(text.text, sizeof text.text, "%s", entry != NULL ? label_of(entry->kind) : "nothing");
    if (entry != NULL) {
        append_shape(&text, &entry->type);
        text_append(text.text, sizeof text.text, " %.200s", entry->name);
    }
    return text;
}

/* ---- Parsing ---- */

/* Copies the text up to the next space, and moves past that space. */
static bool take_word(const char **text, char word[WORD_BYTES])
{
    size_t bytes = strcspn(*text, " ");
    if ((*text)[bytes] != ' ' || bytes >= WORD_BYTES) {
        return false;
    }
    memcpy(word, *text, bytes);
    word[bytes] = '\0';
    *text += bytes + 1;
    return true;
}

static bool parse_label(const char *word, int64_t version, index_entry *entry)
{
    entry->is_in_base = version > 1 && text_equal(word, BASE_LABEL);
    for (size_t group = 0; group < COUNT_OF(GROUPS); group++) {
        if (text_equal(entry->is_in_base ? label_of(TRAINRT_PARAMETER) : word, GROUPS[group].label)) {
            entry->kind = GROUPS[group].kind;
            return true;
        }
    }
    return false;
}

/* The sizes are only compared with a trainer's, so they may be absurd. */
static bool parse_shape(const char *word, tensor_type *type)
{
    while (type->rank < TRAINRT_MAX_RANK && isdigit((unsigned char)*word)) {
        char *end;
        type->dims[type->rank++] = strtoll(word, &end, 10);
        if (*end != 'x') {
            return *end == '\0';
        }
        word = end + 1;
    }
    return false;
}

static bool parse_checksum(const char *word, uint64_t *checksum)
{
    *checksum = strtoull(word, NULL, 16);
    return strlen(word) == CHECKSUM_DIGITS && strspn(word, "0123456789abcdef") == CHECKSUM_DIGITS;
}

bool index_parse(const char *text, int64_t version, index_entry *entry)
{
    char word[WORD_BYTES];
    *entry = (index_entry){.type.dtype = TRAINRT_F32};
    bool is_sound =
        take_word(&text, word) && parse_label(word, version, entry) &&
        (version == 1 || (take_word(&text, word) && dtype_find(word, &entry->type.dtype))) &&
        take_word(&text, word) && parse_shape(word, &entry->type) &&
        (!entry->is_in_base || (take_word(&text, word) && parse_checksum(word, &entry->checksum)));
    entry->name = text;
    return is_sound;
}
