/* A keyed permutation. A Feistel network permutes the numbers of an even count of bits, whatever its round
 * function. Applying it again until the result is in range narrows that to a permutation of the range. */
#include "data/shuffle.h"

#include "base/random.h"

/* Halves of a few bits mix slowly, so small data sets need more rounds than the usual four. */
#define ROUNDS 12

static uint64_t permute_bits(uint64_t key, int half_bits, uint64_t number)
{
    uint64_t mask = (UINT64_C(1) << half_bits) - 1;
    uint64_t left = number >> half_bits;
    uint64_t right = number & mask;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t mixed = left ^ (random_at(random_at(key, round), right) & mask);
        left = right;
        right = mixed;
    }
    return left << half_bits | right;
}

int64_t shuffle_index(uint64_t key, int64_t count, int64_t index)
{
    int half_bits = 1;
    while ((uint64_t)(count - 1) >> half_bits >> half_bits != 0) {
        half_bits++;
    }
    uint64_t number = (uint64_t)index;
    do {
        number = permute_bits(key, half_bits, number);
    } while (number >= (uint64_t)count);
    return (int64_t)number;
}
