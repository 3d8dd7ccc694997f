/* Merges the pair with the lowest rank, the leftmost of equals, until no rule applies. The tokens form a
 * linked list and the pairs wait in a heap, so a run of n tokens takes time in n log n. */
#include "data/tokenizer/merges.h"

#include "base/random.h"
#include "base/size.h"

#define FIRST_SLOT_COUNT 1024

struct merge_symbol {
    int32_t token;
    int32_t previous; /* -1 for the first */
    int32_t next;     /* the count for the last */
    int32_t rank;     /* of the rule for this symbol and the next; 0 if there is none */
    int32_t merged;
};

/* The slot that holds the pair, or the free one where it belongs. */
static merge_rule *find_slot(const merge_table *table, int32_t left, int32_t right)
{
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    for (uint64_t hash = pair * RANDOM_INCREMENT >> 40;; hash++) {
        merge_rule *slot = &table->slots[hash & (uint64_t)(table->slot_count - 1)];
        if (slot->rank == 0 || (slot->left == left && slot->right == right)) {
            return slot;
        }
    }
}

static trainrt_status grow(merge_table *table, trainrt_error *error)
{
    merge_table larger = *table;
    larger.slot_count = size_max(2 * table->slot_count, FIRST_SLOT_COUNT);
    larger.slots = NEW_ARRAY(merge_rule, larger.slot_count);
    if (!larger.slots) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int64_t i = 0; i < table->slot_count; i++) {
        const merge_rule *rule = &table->slots[i];
        if (rule->rank != 0) {
            *find_slot(&larger, rule->left, rule->right) = *rule;
        }
    }
    memory_free(table->slots);
    *table = larger;
    return TRAINRT_OK;
}

trainrt_status merges_add(merge_table *table, int32_t left, int32_t right, int32_t merged,
                          trainrt_error *error)
{
    if (5 * (int64_t)table->count >= 3 * table->slot_count) {
        TRY(grow(table, error));
    }
    table->count++;
    *find_slot(table, left, right) = (merge_rule){left, right, merged, table->count};
    return TRAINRT_OK;
}

static void heap_push(merge_table *table, uint64_t entry)
{
    int32_t place = table->heap_count++;
    for (; place > 0 && table->heap[(place - 1) / 2] > entry; place = (place - 1) / 2) {
        table->heap[place] = table->heap[(place - 1) / 2];
    }
    table->heap[place] = entry;
}

static uint64_t heap_pop(merge_table *table)
{
    uint64_t *heap = table->heap;
    uint64_t least = heap[0];
    uint64_t last = heap[--table->heap_count];
    int32_t place = 0;
    for (int32_t child = 1; child < table->heap_count; child = 2 * place + 1) {
        child += child + 1 < table->heap_count && heap[child + 1] < heap[child];
        if (heap[child] >= last) {
            break;
        }
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = last;
    return least;
}

/* Looks up the pair that begins at `place`. Its older entries in the heap no longer match its rank. */
static void queue_pair(merge_table *table, int32_t place, int32_t count)
{
    merge_symbol *symbol = &table->symbols[place];
    symbol->rank = 0;
    if (symbol->next == count) {
        return;
    }
    const merge_rule *rule = find_slot(table, symbol->token, table->symbols[symbol->next].token);
    if (rule->rank != 0) {
        symbol->rank = rule->rank;
        symbol->merged = rule->merged;
        heap_push(table, (uint64_t)rule->rank << 32 | (uint32_t)place);
    }
}

static void merge_pair(merge_table *table, int32_t place, int32_t count)
{
    merge_symbol *symbol = &table->symbols[place];
    merge_symbol *absorbed = &table->symbols[symbol->next];
    absorbed->rank = 0;
    symbol->token = symbol->merged;
    symbol->next = absorbed->next;
    if (symbol->next < count) {
        table->symbols[symbol->next].previous = place;
    }
    queue_pair(table, place, count);
    if (symbol->previous >= 0) {
        queue_pair(table, symbol->previous, count);
    }
}

trainrt_status merges_apply(merge_table *table, token_list *tokens, int32_t first, trainrt_error *error)
{
    int32_t count = tokens->count - first;
    if (count < 2 || table->count == 0) {
        return TRAINRT_OK;
    }
    /* Each merge takes one entry from the heap and adds at most two. */
    if (!RESERVE(table->symbols, table->symbol_capacity, count) ||
        !RESERVE(table->heap, table->heap_capacity, 2 * count)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t place = count - 1; place >= 0; place--) {
        table->symbols[place] =
            (merge_symbol){.token = tokens->items[first + place], .previous = place - 1, .next = place + 1};
        queue_pair(table, place, count);
    }
    while (table->heap_count > 0) {
        uint64_t entry = heap_pop(table);
        int32_t place = (int32_t)(entry & UINT32_MAX);
        if (table->symbols[place].rank == (int32_t)(entry >> 32)) {
            merge_pair(table, place, count);
        }
    }
    tokens->count = first;
    for (int32_t place = 0; place < count; place = table->symbols[place].next) {
        tokens->items[tokens->count++] = table->symbols[place].token;
    }
    return TRAINRT_OK;
}

void merges_release(merge_table *table)
{
    memory_free(table->slots);
    memory_free(table->symbols);
    memory_free(table->heap);
}
