/* Packing, on puzzles that are made by cutting up a full rectangle, so that a perfect packing
 * is known to exist. */
#include "base/random.h"
#include "planner/lower/pack/pack.h"
#include "tests/support/testing.h"

enum { MOST_BLOCKS = 256, MOMENT_COUNT = 24, CAPACITY_BYTES = 1000 };

/* Builds on the lowest stretch of the skyline until all is full. */
static int32_t make_puzzle(pack_block *blocks, random_stream *random)
{
    int64_t heights[MOMENT_COUNT] = {0};
    for (int32_t count = 0;; count++) {
        int32_t start = 0;
        for (int32_t moment = 1; moment < MOMENT_COUNT; moment++) {
            start = heights[moment] < heights[start] ? moment : start;
        }
        int64_t floor = heights[start];
        if (floor == CAPACITY_BYTES) {
            return count;
        }
        require(count < MOST_BLOCKS, "the puzzle has too many pieces");
        int64_t bytes = 100 * (1 + random_below(random, 3));
        bytes = floor + bytes > CAPACITY_BYTES ? CAPACITY_BYTES - floor : bytes;
        int32_t end = start;
        for (int64_t left = 1 + random_below(random, 10);
             left > 0 && end < MOMENT_COUNT && heights[end] == floor; left--) {
            heights[end++] += bytes;
        }
        blocks[count] = (pack_block){start, end, bytes, floor, floor == 0 && start % 2 == 1};
    }
}

static int64_t pack_and_check(const pack_block *puzzle, int32_t count, int64_t work_limit)
{
    pack_block blocks[MOST_BLOCKS];
    for (int32_t i = 0; i < count; i++) {
        blocks[i] = puzzle[i];
        blocks[i].at = blocks[i].fixed ? blocks[i].at : -1;
    }
    pack_job job = {.blocks = blocks,
                    .block_count = count,
                    .capacity_bytes = CAPACITY_BYTES,
                    .work_limit = work_limit,
                    .alignment = 1};
    assert_true(pack_blocks(&job));
    for (int32_t i = 0; i < count; i++) {
        const pack_block *a = &blocks[i];
        assert_true(a->at >= 0 && a->at + a->bytes <= job.height_bytes);
        assert_true(!a->fixed || a->at == puzzle[i].at);
        for (const pack_block *b = blocks; b < a; b++) {
            assert_true(a->end <= b->start || b->end <= a->start || a->at + a->bytes <= b->at ||
                        b->at + b->bytes <= a->at);
        }
    }
    return job.height_bytes;
}

static void the_search_finds_perfect_packings_that_one_greedy_pass_misses(void **state)
{
    (void)state;
    random_stream random = random_start(1);
    int32_t greedy_misses = 0;
    for (int32_t round = 0; round < 40; round++) {
        pack_block puzzle[MOST_BLOCKS];
        int32_t count = make_puzzle(puzzle, &random);
        greedy_misses += pack_and_check(puzzle, count, 0) > CAPACITY_BYTES;
        assert_int_equal(pack_and_check(puzzle, count, 30000000), CAPACITY_BYTES);
    }
    assert_true(greedy_misses > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_search_finds_perfect_packings_that_one_greedy_pass_misses)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
