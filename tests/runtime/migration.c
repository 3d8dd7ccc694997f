/* State survives a move between any two layouts, even with no spare byte. */
#include <string.h>

#include "base/size.h"
#include "tests/runtime/support.h"

enum { MOST_TENSORS = 24, UNIT_BYTES = 4096 };

typedef struct {
    trainrt_trace trace;
    trace_tensor tensors[MOST_TENSORS];
    int64_t arena_bytes;
    int64_t host_bytes;
} scene;

/* Packs the tensors without gaps, in a random order: into the arena as far as it goes, and then the host. */
static void draw_layout(scene *s, random_stream *random, bool shuffled, tensor_location *locations)
{
    int32_t count = s->trace.tensor_count;
    int32_t order[MOST_TENSORS] = {0};
    for (int32_t i = 0; i < count; i++) {
        int64_t j = shuffled ? random_below(random, i + 1) : i;
        order[i] = order[j];
        order[j] = i;
    }
    int64_t arena_at = UNIT_BYTES * random_below(random, 2);
    int64_t host_at = UNIT_BYTES * random_below(random, 2);
    for (int32_t i = 0; i < count; i++) {
        const trace_tensor *tensor = &s->tensors[order[i]];
        bool resident = arena_at + tensor->bytes <= s->arena_bytes;
        bool hosted = !resident || tensor->constant;
        locations[order[i]] = location_in(TIER_DEVICE, resident ? arena_at : NO_OFFSET);
        locations[order[i]].at[TIER_HOST] = hosted ? host_at : NO_OFFSET;
        arena_at += resident ? tensor->bytes : 0;
        host_at += hosted ? tensor->bytes : 0;
    }
    s->host_bytes = size_max(s->host_bytes, host_at);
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

static void check_migration(uint64_t seed, const char *device_name)
{
    random_stream random = random_start(seed);
    scene s = {.trace = {.tensor_count = 2 + (int32_t)random_below(&random, MOST_TENSORS - 1)}};
    s.trace.tensors = s.tensors;
    for (int32_t i = 0; i < s.trace.tensor_count; i++) {
        int64_t most_units = seed % 8 == 0 && i < 3 ? 1500 : 9; /* some span several chunks */
        s.tensors[i].bytes = UNIT_BYTES * (1 + random_below(&random, most_units));
        s.tensors[i].constant = random_below(&random, 5) == 0;
        s.arena_bytes += s.tensors[i].bytes / 2;
    }
    tensor_location from[MOST_TENSORS];
    tensor_location to[MOST_TENSORS];
    draw_layout(&s, &random, false, from);
    draw_layout(&s, &random, seed % 3 != 0, to);

    device *target;
    assert_ok(device_open(&(trainrt_device_options){.name = device_name}, &target, &error));
    assert_ok(target->methods->allocate_arena(target, s.arena_bytes, &error));
    assert_ok(target->methods->resize(target, TIER_HOST, s.host_bytes, 3 * UNIT_BYTES, &error));
    for (int32_t i = 0; i < s.trace.tensor_count; i++) {
        uint64_t *words = pattern(i, s.tensors[i].bytes);
        assert_ok(location_write(target, from[i], 0, words, s.tensors[i].bytes, &error));
        free(words);
    }
    assert_ok(layout_migrate(target, &s.trace, from, to, s.trace.tensor_count, &error));
    for (int32_t i = 0; i < s.trace.tensor_count; i++) {
        check_copy(target, to[i], i, s.tensors[i].bytes);
        if (to[i].at[TIER_HOST] != NO_OFFSET) {
            check_copy(target, location_in(TIER_HOST, to[i].at[TIER_HOST]), i, s.tensors[i].bytes);
        }
    }
    device_destroy(target);
}

static void tensors_survive_any_move(void **state)
{
    (void)state;
    for (int index = 0; TEST_DEVICES[index] != NULL; index++) {
        for (uint64_t seed = 0; seed < (index == 0 ? 200U : 10U); seed++) {
            check_migration(seed, TEST_DEVICES[index]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(tensors_survive_any_move)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
