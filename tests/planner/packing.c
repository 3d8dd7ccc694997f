/* Packing, on puzzles that are cut from a full rectangle, so that a packing is known to exist, and on a long
 * stream of tensors. */
#include <stdlib.h>

#include "base/random.h"
#include "base/ranking.h"
#include "planner/lower/pack/pack.h"
#include "tests/support/testing.h"

enum { MOST_BLOCKS = 512, MOMENT_COUNT = 24, CAPACITY_BYTES = 1000 };

typedef int32_t puzzle_maker(pack_block *blocks, random_stream *random);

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

/* Goes through time, and at each moment fills the holes with blocks of any size, but for small remainders. */
static int32_t make_tight_arena(pack_block *blocks, random_stream *random)
{
    enum { SMALLEST_BYTES = 50, LARGEST_BYTES = 200, LONGEST_LIFE = 4, LAST_MOMENT = 12 };
    int32_t taken_until[CAPACITY_BYTES + 1] = {[CAPACITY_BYTES] = MOMENT_COUNT};
    int32_t count = 0;
    for (int32_t moment = 0; moment <= LAST_MOMENT; moment++) {
        for (int64_t at = 0; at < CAPACITY_BYTES; at++) {
            int64_t bytes = 0;
            for (int64_t most = 1 + random_below(random, LARGEST_BYTES);
                 bytes < most && taken_until[at + bytes] <= moment;) {
                bytes++;
            }
            if (bytes >= SMALLEST_BYTES) {
                require(count < MOST_BLOCKS, "the puzzle has too many pieces");
                int32_t end = moment + 1 + (int32_t)random_below(random, LONGEST_LIFE);
                blocks[count++] = (pack_block){moment, end, bytes, at, false};
                for (int64_t byte = at; byte < at + bytes; byte++) {
                    taken_until[byte] = end;
                }
            }
        }
    }
    return count;
}

/* From the lowest block up, each must lie above all that came before it at any moment of its life. */
static void check_packing(const pack_job *job, const pack_block *given, int32_t moment_count)
{
    ranked *order = calloc((size_t)job->block_count, sizeof *order);
    int64_t *tops = calloc((size_t)moment_count, sizeof *tops);
    require(order != NULL && tops != NULL, "out of memory");
    for (int32_t i = 0; i < job->block_count; i++) {
        order[i] = (ranked){(double)job->blocks[i].at, i};
    }
    ranking_sort(order, job->block_count);
    for (int32_t rank = 0; rank < job->block_count; rank++) {
        pack_block block = given[order[rank].id];
        int64_t at = job->blocks[order[rank].id].at;
        assert_true(at + block.bytes <= job->height_bytes && at % job->alignment == 0);
        assert_true(!block.fixed || at == block.at);
        int32_t end = block.end < block.start ? block.end + moment_count : block.end;
        for (int32_t moment = block.start; moment < end; moment++) {
            require(at >= tops[moment % moment_count], "block %d overlaps another", order[rank].id);
            tops[moment % moment_count] = at + block.bytes;
        }
    }
    free(order);
    free(tops);
}

/* The job that comes back has its results, but no blocks. */
static pack_job pack_and_check(const pack_block *given, pack_job job, int32_t moment_count)
{
    job.blocks = calloc((size_t)job.block_count, sizeof *job.blocks);
    require(job.blocks != NULL, "out of memory");
    for (int32_t i = 0; i < job.block_count; i++) {
        job.blocks[i] = given[i];
        job.blocks[i].at = given[i].fixed || given[i].end < given[i].start ? given[i].at : -1;
    }
    assert_true(pack_blocks(&job));
    check_packing(&job, given, moment_count);
    free(job.blocks);
    job.blocks = NULL;
    return job;
}

static void solve_puzzles(puzzle_maker *make, int32_t rounds, int64_t work_limit)
{
    random_stream random = random_start(1);
    int32_t greedy_misses = 0;
    for (int32_t round = 0; round < rounds; round++) {
        pack_block puzzle[MOST_BLOCKS];
        pack_job job = {
            .block_count = make(puzzle, &random), .capacity_bytes = CAPACITY_BYTES, .alignment = 1};
        greedy_misses += pack_and_check(puzzle, job, MOMENT_COUNT).height_bytes > CAPACITY_BYTES;
        job.work_limit = work_limit;
        assert_in_range(pack_and_check(puzzle, job, MOMENT_COUNT).height_bytes, 0, CAPACITY_BYTES);
    }
    assert_true(greedy_misses > rounds / 4);
}

static void the_search_finds_perfect_packings_that_one_greedy_pass_misses(void **state)
{
    (void)state;
    solve_puzzles(make_puzzle, 40, 30000000);
}

static void it_packs_a_nearly_full_arena_of_many_sizes(void **state)
{
    (void)state;
    solve_puzzles(make_tight_arena, 6, 100000000);
}

enum {
    STREAM_BLOCKS = 20000,
    STREAM_BYTES = 8192,
    STREAM_ALIGNMENT = 4,
    PHASE_BLOCKS = 150,
    WEIGHT_COUNT = 16
};

/* The arena is always full: each new tensor ends the oldest ones, as it does where a step swaps. Sizes change
 * from phase to phase, and a few weights stay over the end of the step. There is a moment for each block. */
static void make_stream(pack_block *blocks)
{
    static const int64_t SIZES[] = {32, 112, 64, 56, 8, 128};
    random_stream random = random_start(2);
    int64_t live_bytes = 0;
    for (int32_t i = 0; i < WEIGHT_COUNT; i++) {
        blocks[i] = (pack_block){STREAM_BLOCKS - 1 - 40 * i, WEIGHT_COUNT + 40 * (WEIGHT_COUNT - i), 16,
                                 16 * i, false};
    }
    for (int32_t i = WEIGHT_COUNT, oldest = i; i < STREAM_BLOCKS; i++) {
        int64_t bytes = SIZES[(i / PHASE_BLOCKS + random_below(&random, 2)) % (int64_t)COUNT_OF(SIZES)];
        for (live_bytes += bytes; live_bytes > STREAM_BYTES - 16 * WEIGHT_COUNT; oldest++) {
            live_bytes -= blocks[oldest].bytes;
            blocks[oldest].end = i;
        }
        blocks[i] = (pack_block){i, STREAM_BLOCKS, bytes, 0, false};
    }
}

static void a_long_stream_is_packed_tightly_with_little_work_for_each_block(void **state)
{
    (void)state;
    static pack_block stream[STREAM_BLOCKS];
    make_stream(stream);
    pack_job job = {.block_count = STREAM_BLOCKS,
                    .capacity_bytes = STREAM_BYTES / 16 * 17,
                    .alignment = STREAM_ALIGNMENT};
    pack_job quick = pack_and_check(stream, job, STREAM_BLOCKS);
    job.work_limit = (int64_t)5000 * STREAM_BLOCKS;
    pack_job done = pack_and_check(stream, job, STREAM_BLOCKS);
    assert_true(quick.height_bytes > job.capacity_bytes);
    assert_in_range(done.height_bytes, 0, job.capacity_bytes);
    assert_in_range(done.work, 0, job.work_limit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_search_finds_perfect_packings_that_one_greedy_pass_misses),
        cmocka_unit_test(it_packs_a_nearly_full_arena_of_many_sizes),
        cmocka_unit_test(a_long_stream_is_packed_tightly_with_little_work_for_each_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
