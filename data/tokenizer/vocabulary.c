/* A hash table with linear probing, whose spellings lie together in one block. */
#include "data/tokenizer/vocabulary.h"

#include <xxhash.h>

#include "base/random.h"
#include "base/size.h"

#define FIRST_SLOT_COUNT 1024

static text_span spelling_of(const vocabulary *table, const vocabulary_slot *slot)
{
    return (text_span){table->spellings.items + slot->offset, slot->bytes};
}

/* The slot that holds the spelling, or the free one where it belongs. */
static vocabulary_slot *find_slot(const vocabulary *table, text_span spelling)
{
    for (uint64_t hash = XXH3_64bits(spelling.start, (size_t)spelling.bytes);; hash++) {
        vocabulary_slot *slot = &table->slots[hash & (uint64_t)(table->slot_count - 1)];
        if (slot->bytes == 0 ||
            (slot->bytes == spelling.bytes && span_begins_with(spelling_of(table, slot), spelling))) {
            return slot;
        }
    }
}

static trainrt_status grow(vocabulary *table, trainrt_error *error)
{
    vocabulary larger = *table;
    larger.slot_count = size_max(2 * table->slot_count, FIRST_SLOT_COUNT);
    larger.slots = NEW_ARRAY(vocabulary_slot, larger.slot_count);
    if (!larger.slots) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int64_t i = 0; i < table->slot_count; i++) {
        if (table->slots[i].bytes > 0) {
            *find_slot(&larger, spelling_of(table, &table->slots[i])) = table->slots[i];
        }
    }
    memory_free(table->slots);
    *table = larger;
    return TRAINRT_OK;
}

trainrt_status vocabulary_add(vocabulary *table, text_span spelling, int32_t token, trainrt_error *error)
{
    int32_t known = vocabulary_find(table, spelling);
    if (known != NO_TOKEN) {
        find_slot(table, spelling)->token = token;
        return TRAINRT_OK;
    }
    if (3 * table->count >= 2 * table->slot_count) {
        TRY(grow(table, error));
    }
    int32_t offset = table->spellings.count;
    TRY(byte_list_append(&table->spellings, spelling, error));
    *find_slot(table, spelling) = (vocabulary_slot){offset, (int32_t)spelling.bytes, token};
    table->count++;
    table->longest_bytes = size_max(table->longest_bytes, spelling.bytes);
    return TRAINRT_OK;
}

int32_t vocabulary_find(const vocabulary *table, text_span spelling)
{
    if (table->count == 0) {
        return NO_TOKEN;
    }
    const vocabulary_slot *slot = find_slot(table, spelling);
    return slot->bytes > 0 ? slot->token : NO_TOKEN;
}

/* The entry that leads to the token's slot, or the free one where it belongs. */
static int32_t *find_entry(const vocabulary *table, int32_t token)
{
    for (uint64_t hash = (uint64_t)token * RANDOM_INCREMENT >> 40;; hash++) {
        int32_t *entry = &table->slots_by_token[hash & (uint64_t)(table->slot_count - 1)];
        if (*entry == 0 || table->slots[*entry - 1].token == token) {
            return entry;
        }
    }
}

trainrt_status vocabulary_index(vocabulary *table, trainrt_error *error)
{
    table->slots_by_token = NEW_ARRAY(int32_t, table->slot_count);
    if (!table->slots_by_token) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < table->slot_count; i++) {
        if (table->slots[i].bytes > 0) {
            *find_entry(table, table->slots[i].token) = i + 1;
        }
    }
    return TRAINRT_OK;
}

text_span vocabulary_spelling(const vocabulary *table, int32_t token)
{
    int32_t entry = table->count > 0 ? *find_entry(table, token) : 0;
    return entry > 0 ? spelling_of(table, &table->slots[entry - 1]) : span_of_text("");
}

void vocabulary_release(vocabulary *table)
{
    memory_free(table->slots_by_token);
    memory_free(table->spellings.items);
    memory_free(table->slots);
}
