/* The tree lies in an array: node 1 is the root, and the children of node n are 2n and 2n + 1. */
#include "planner/schedule/levels.h"

#include "base/memory.h"
#include "base/ranking.h"
#include "base/size.h"

static void refresh(level_tree *levels, int64_t node)
{
    levels->highest[node] =
        levels->added[node] + size_max(levels->highest[2 * node], levels->highest[2 * node + 1]);
}

level_tree levels_create(const int64_t *bytes, int32_t position_count, array_pool *pool)
{
    level_tree levels = {.leaf_count = 2};
    while (levels.leaf_count < position_count + 2) { /* a spare leaf at each end */
        levels.leaf_count *= 2;
    }
    levels.highest = TAKE(pool, int64_t, 2 * (int64_t)levels.leaf_count);
    levels.added = TAKE(pool, int64_t, 2 * (int64_t)levels.leaf_count);
    if (pool->failed) {
        return levels;
    }
    for (int32_t position = 0; position < position_count; position++) {
        levels.highest[levels.leaf_count + 1 + position] = bytes[position];
    }
    for (int32_t node = levels.leaf_count - 1; node > 0; node--) {
        refresh(&levels, node);
    }
    return levels;
}

/* This and the next climb from the leaves just outside the range. Until the two paths meet, the siblings
 * on their inner sides cover the range exactly. */
int64_t levels_highest(const level_tree *levels, int32_t first, int32_t past)
{
    if (first >= past) {
        return 0;
    }
    int32_t left = levels->leaf_count + first;
    int32_t right = levels->leaf_count + past + 1;
    int64_t left_bytes = INT64_MIN / 2;
    int64_t right_bytes = INT64_MIN / 2;
    while ((left ^ right) != 1) {
        left_bytes = left % 2 == 0 ? size_max(left_bytes, levels->highest[left + 1]) : left_bytes;
        right_bytes = right % 2 == 1 ? size_max(right_bytes, levels->highest[right - 1]) : right_bytes;
        left /= 2;
        right /= 2;
        left_bytes += levels->added[left];
        right_bytes += levels->added[right];
    }
    int64_t bytes = size_max(left_bytes, right_bytes);
    for (int32_t node = left / 2; node > 0; node /= 2) {
        bytes += levels->added[node];
    }
    return bytes;
}

static void add_at(level_tree *levels, int32_t node, int64_t bytes)
{
    levels->highest[node] += bytes;
    levels->added[node] += bytes;
}

static void add_to_range(level_tree *levels, int32_t first, int32_t past, int64_t bytes)
{
    if (first >= past) {
        return;
    }
    int32_t left = levels->leaf_count + first;
    int32_t right = levels->leaf_count + past + 1;
    while ((left ^ right) != 1) {
        if (left % 2 == 0) {
            add_at(levels, left + 1, bytes);
        }
        if (right % 2 == 1) {
            add_at(levels, right - 1, bytes);
        }
        left /= 2;
        right /= 2;
        refresh(levels, left);
        refresh(levels, right);
    }
    for (int32_t node = left / 2; node > 0; node /= 2) {
        refresh(levels, node);
    }
}

static int64_t highest_in_gap(const level_tree *levels, const idle_gap *gap)
{
    return levels_highest(levels, gap->first, gap->past);
}

static void set_chosen(level_tree *levels, idle_gap *gap, bool is_chosen)
{
    gap->is_chosen = is_chosen;
    add_to_range(levels, gap->first, gap->past, is_chosen ? -gap->bytes : gap->bytes);
}

bool levels_choose_gaps(level_tree *levels, idle_gap *gaps, int32_t gap_count, int64_t limit_bytes)
{
    ranked_heap best = {NEW_ARRAY(ranked, gap_count), 0};
    if (best.entries == NULL) {
        return false;
    }
    for (int32_t i = 0; i < gap_count; i++) {
        heap_push(&best, -gaps[i].merit, i);
    }
    /* The chosen are listed from the array's end, in the room that the heap gives up. */
    int32_t last_chosen = gap_count;
    while (best.count > 0 && levels->highest[1] > limit_bytes) {
        ranked next = heap_pop(&best);
        if (highest_in_gap(levels, &gaps[next.id]) > limit_bytes) {
            set_chosen(levels, &gaps[next.id], true);
            best.entries[--last_chosen] = next;
        }
    }
    for (int32_t i = last_chosen; i < gap_count; i++) {
        idle_gap *gap = &gaps[best.entries[i].id];
        if (highest_in_gap(levels, gap) + gap->bytes <= limit_bytes) {
            set_chosen(levels, gap, false);
        }
    }
    memory_free(best.entries);
    return true;
}
