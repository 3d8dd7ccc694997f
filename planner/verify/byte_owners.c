/* The bytes are cut into stretches, each of which lasts until the next begins. The stretches are kept in
 * order in small pages, as in the leaves of a B-tree, so that a new one moves only those of its page. */
#include "planner/verify/byte_owners.h"

#include <string.h>

#include "base/memory.h"

enum { PAGE_STRETCHES = 64 };

typedef struct {
    int64_t start;
    int32_t owner;
} stretch;

/* No page is empty, and the first stretch of all starts at 0. */
typedef struct owner_page_entry {
    int64_t start; /* that of its first stretch */
    stretch *stretches;
    int32_t count;
} page;

static int32_t page_holding(const byte_owners *owners, int64_t at)
{
    int32_t found = 0;
    for (int32_t length = owners->page_count; length > 1; length -= length / 2) {
        found += owners->pages[found + length / 2].start <= at ? length / 2 : 0;
    }
    return found;
}

static int32_t stretch_holding(const page *holder, int64_t at)
{
    int32_t found = 0;
    for (int32_t length = holder->count; length > 1; length -= length / 2) {
        found += holder->stretches[found + length / 2].start <= at ? length / 2 : 0;
    }
    return found;
}

static bool insert_page(byte_owners *owners, int32_t index, const stretch *stretches, int32_t count)
{
    stretch *copy = NEW_ARRAY(stretch, PAGE_STRETCHES);
    if (!copy || !RESERVE(owners->pages, owners->page_capacity, owners->page_count + 1)) {
        memory_free(copy);
        return false;
    }
    memcpy(copy, stretches, (size_t)count * sizeof *copy);
    memmove(&owners->pages[index + 1], &owners->pages[index],
            (size_t)(owners->page_count++ - index) * sizeof(page));
    owners->pages[index] = (page){stretches[0].start, copy, count};
    return true;
}

/* The page that holds `at`, with room for the two stretches that a claim can add; -1 if memory is short. */
static int32_t page_with_room(byte_owners *owners, int64_t at)
{
    if (owners->page_count == 0 && !insert_page(owners, 0, &(stretch){0}, 1)) {
        return -1;
    }
    int32_t index = page_holding(owners, at);
    page full = owners->pages[index];
    if (full.count + 2 <= PAGE_STRETCHES) {
        return index;
    }
    int32_t kept = full.count / 2;
    if (!insert_page(owners, index + 1, full.stretches + kept, full.count - kept)) {
        return -1;
    }
    owners->pages[index].count = kept;
    return index + (owners->pages[index + 1].start <= at);
}

/* Lists the owners of a page's stretches from `first` on that start before `end`, and leaves the last of them
 * in `last_owner`. Returns the index past those stretches, or -1 if memory is short. */
static int32_t displace(byte_owners *owners, const page *holder, int32_t first, int64_t end,
                        int32_t *last_owner)
{
    int64_t needed = (int64_t)owners->displaced_count + PAGE_STRETCHES;
    if (needed > owners->displaced_capacity &&
        !RESERVE(owners->displaced, owners->displaced_capacity, needed)) {
        return -1;
    }
    int32_t past = first;
    for (; past < holder->count && holder->stretches[past].start < end; past++) {
        *last_owner = holder->stretches[past].owner;
        owners->displaced[owners->displaced_count] = *last_owner;
        owners->displaced_count += *last_owner != 0;
    }
    return past;
}

/* Takes the stretches that start before `end` out of the pages from `first` on. */
static bool clear_pages(byte_owners *owners, int32_t first, int64_t end, int32_t *last_owner)
{
    int32_t past = first;
    int32_t taken = 0;
    while (taken >= 0 && past < owners->page_count && owners->pages[past].start < end) {
        page *holder = &owners->pages[past];
        taken = displace(owners, holder, 0, end, last_owner);
        if (taken == holder->count) {
            memory_free(holder->stretches);
            past++;
        } else if (taken >= 0) {
            holder->count -= taken;
            memmove(holder->stretches, holder->stretches + taken, (size_t)holder->count * sizeof(stretch));
            holder->start = holder->stretches[0].start;
        }
    }
    if (past > first) {
        memmove(&owners->pages[first], &owners->pages[past],
                (size_t)(owners->page_count - past) * sizeof(page));
        owners->page_count -= past - first;
    }
    return taken >= 0;
}

bool byte_owners_claim(byte_owners *owners, int64_t start, int64_t end, int32_t owner)
{
    owners->displaced_count = 0;
    int32_t index = page_with_room(owners, start);
    if (index < 0) {
        return false;
    }
    page *holder = &owners->pages[index];
    int32_t first = stretch_holding(holder, start);
    int32_t last_owner = 0;
    int32_t past = displace(owners, holder, first, end, &last_owner);
    if (past < 0 || !clear_pages(owners, index + 1, end, &last_owner)) {
        return false;
    }
    bool meets_next = past < holder->count ? holder->stretches[past].start == end
                                           : index + 1 < owners->page_count && holder[1].start == end;
    first += holder->stretches[first].start < start;
    int32_t new_past = first + (meets_next ? 1 : 2);
    if (new_past != past) {
        memmove(&holder->stretches[new_past], &holder->stretches[past],
                (size_t)(holder->count - past) * sizeof(stretch));
        holder->count += new_past - past;
    }
    holder->stretches[first] = (stretch){start, owner};
    if (!meets_next) {
        holder->stretches[first + 1] = (stretch){end, last_owner};
    }
    return true;
}

void byte_owners_release(byte_owners *owners)
{
    for (int32_t i = 0; i < owners->page_count; i++) {
        memory_free(owners->pages[i].stretches);
    }
    memory_free(owners->pages);
    memory_free(owners->displaced);
    *owners = (byte_owners){0};
}
