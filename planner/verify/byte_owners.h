/* Who wrote each byte of a tier last. A claim takes about the same time among a million owners as among a
 * hundred. */
#ifndef PLANNER_VERIFY_BYTE_OWNERS_H
#define PLANNER_VERIFY_BYTE_OWNERS_H

#include <stdbool.h>
#include <stdint.h>

/* Zero is empty: all bytes belong to owner 0, which stands for nobody. */
typedef struct {
    struct owner_page_entry *pages;
    int32_t page_count;
    int32_t page_capacity;
    int32_t *displaced; /* the owners, other than 0, that lost bytes to the last claim; they may repeat */
    int32_t displaced_count;
    int32_t displaced_capacity;
} byte_owners;

/* Gives `owner` the bytes from `start`, which is not negative, up to `end`, which is greater. Returns false
 * if memory is short. */
bool byte_owners_claim(byte_owners *owners, int64_t start, int64_t end, int32_t owner);
void byte_owners_release(byte_owners *owners);

#endif
