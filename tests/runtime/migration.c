/* State survives a move between any two layouts, even with no spare byte. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "tests/runtime/support.h"

enum { MOST_TENSORS = 24, UNIT_BYTES = 4096 };

typedef struct {
    trainrt_trace trace;
    trace_tensor tensors[MOST_TENSORS];
    memory_tier slowest;
    int64_t tier_bytes[TIER_COUNT]; /* the slowest tier grows to what the layouts need */
} scene;

/* Packs the tensors without gaps, in a random order, each into the fastest tier that still has room. Some get
 * copies in slower tiers too. */
static void draw_layout(scene *s, random_stream *random, bool shuffled, tensor_location *locations)
{
    int32_t count = s->trace.tensor_count;
    int32_t order[MOST_TENSORS] = {0};
    for (int32_t i = 0; i < count; i++) {
        int64_t j = shuffled ? random_below(random, i + 1) : i;
        order[i] = order[j];
        order[j] = i;
    }
    int64_t ends[TIER_COUNT];
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        ends[tier] = UNIT_BYTES * random_below(random, 2);
    }
    for (int32_t i = 0; i < count; i++) {
        const trace_tensor *tensor = &s->tensors[order[i]];
        tensor_location *location = &locations[order[i]];
        *location = location_in(s->slowest, tensor->in_file ? file_tensor_at(order[i]) : NO_OFFSET);
        bool is_placed = false;
        for (memory_tier tier = 0; tier < TIER_COUNT && tier <= s->slowest; tier++) {
            bool has_room =
                tier == s->slowest ? !tensor->in_file : ends[tier] + tensor->bytes <= s->tier_bytes[tier];
            if (has_room && (!is_placed || random_below(random, 4) == 0)) {
                location->at[tier] = ends[tier];
                ends[tier] += tensor->bytes;
                is_placed = true;
            }
        }
    }
    s->tier_bytes[s->slowest] = size_max(s->tier_bytes[s->slowest], ends[s->slowest]);
}

static uint64_t *pattern(int32_t tensor, int64_t bytes)
{
    uint64_t *words = malloc((size_t)bytes);
    require(words != NULL, "out of memory");
    for (int64_t i = 0; i < bytes / (int64_t)sizeof *words; i++) {
        words[i] = (uint64_t)tensor << 32 | (uint64_t)i;
    }
    return words;
}

static void check_copy(device *target, tensor_location location, int32_t tensor, int64_t bytes)
{
    uint64_t *expected = pattern(tensor, bytes);
    uint64_t *found = pattern(-1, bytes);
    assert_ok(location_read(target, location, 0, found, bytes, &error));
    require(memcmp(found, expected, (size_t)bytes) == 0, "tensor %d was damaged", tensor);
    free(expected);
    free(found);
}

/* Each tensor that is read in place has a file of its own. */
static void give_values(device *target, const scene *s, const tensor_location *locations)
{
    for (int32_t i = 0; i < s->trace.tensor_count; i++) {
        int64_t bytes = s->tensors[i].bytes;
        uint64_t *words = pattern(i, bytes);
        if (s->tensors[i].in_file) {
            test_path path = scratch_file("tensor", words, (size_t)bytes);
            file_extent extent = {0, bytes, open(path.text, O_RDONLY | O_CLOEXEC), path.text, 0};
            assert_int_equal(unlink(path.text), 0);
            assert_ok(file_tensors_add(&target->files, i, &extent, 1, &error));
            close(extent.descriptor);
            assert_fails(location_write(target, locations[i], 0, words, 1, &error), TRAINRT_INVALID,
                         "cannot be written");
        } else {
            assert_ok(location_write(target, locations[i], 0, words, bytes, &error));
        }
        free(words);
    }
    assert_ok(layout_load_files(target, &s->trace, locations, s->trace.tensor_count, &error));
}

static void check_migration(uint64_t seed, const char *device_name, memory_tier slowest, bool has_files)
{
    random_stream random = random_start(seed);
    scene s = {.trace = {.tensor_count = 2 + (int32_t)random_below(&random, MOST_TENSORS - 1)},
               .slowest = slowest};
    s.trace.tensors = s.tensors;
    for (int32_t i = 0; i < s.trace.tensor_count; i++) {
        int64_t most_units = seed % 8 == 0 && i < 3 ? 1500 : 9; /* some span several chunks */
        s.tensors[i].bytes = UNIT_BYTES * (1 + random_below(&random, most_units));
        s.tensors[i].in_file = has_files && random_below(&random, 5) == 0;
        for (memory_tier tier = 0; tier < slowest; tier++) {
            s.tier_bytes[tier] += s.tensors[i].bytes / (slowest + 1);
        }
    }
    tensor_location from[MOST_TENSORS];
    tensor_location to[MOST_TENSORS];
    draw_layout(&s, &random, false, from);
    draw_layout(&s, &random, seed % 3 != 0, to);

    device *target;
    assert_ok(device_open(&(trainrt_device_options){.name = device_name}, &target, &error));
    assert_ok(target->methods->allocate_arena(target, s.tier_bytes[TIER_DEVICE], &error));
    assert_ok(target->methods->resize(target, TIER_HOST, s.tier_bytes[TIER_HOST], 3 * UNIT_BYTES, &error));
    assert_ok(target->methods->resize(target, TIER_DISK, s.tier_bytes[TIER_DISK], 0, &error));
    give_values(target, &s, from);
    assert_ok(layout_migrate(target, &s.trace, from, to, s.trace.tensor_count, &error));
    for (int32_t i = 0; i < s.trace.tensor_count; i++) {
        for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
            if (to[i].at[tier] != NO_OFFSET) {
                check_copy(target, location_in(tier, to[i].at[tier]), i, s.tensors[i].bytes);
            }
        }
    }
    device_destroy(target);
}

static void tensors_survive_any_move(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        check_migration(seed, "ref", TIER_HOST, false);
    }
    for (uint64_t seed = 1; seed <= 30; seed++) {
        check_migration(seed, "ref", TIER_DISK, true);
    }
    for (uint64_t seed = 0; seed < 10 && TEST_DEVICES[1] != NULL; seed++) {
        check_migration(seed, "cpu", TIER_HOST, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(tensors_survive_any_move)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
