/* Initializers draw from the distribution that was asked for, wherever a draw begins. */
#include "runtime/trainer/state/initializers.h"

#include <math.h>

#include "base/dtype.h"
#include "runtime/trainer/state/state.h"
#include "tests/support/testing.h"

enum { COUNT = 1 << 20, KEY = 7 };

static float values[COUNT];

static void draw(trainrt_distribution distribution, double scale, int64_t first, int64_t count, float *to)
{
    initializer_draw(&(trainrt_state_options){.distribution = distribution, .scale = scale}, KEY, first,
                     count, to);
}

/* Of every second element, since the two of a pair are made differently. */
static double share_below(double limit, int parity)
{
    int below = 0;
    for (int i = parity; i < COUNT; i += 2) {
        below += values[i] < limit;
    }
    return 2.0 * below / COUNT;
}

static void expect_share(double limit, double expected)
{
    double tolerance = 5 * sqrt(expected * (1 - expected) * 2 / COUNT);
    for (int parity = 0; parity < 2; parity++) {
        double share = share_below(limit, parity);
        require(fabs(share - expected) <= tolerance, "%g are below %g, not %g", share, limit, expected);
    }
}

static void follow_their_distribution(void **state)
{
    (void)state;
    draw(TRAINRT_NORMAL, 2, 0, COUNT, values);
    for (int limit = -7; limit <= 7; limit++) {
        expect_share(limit, erfc(-limit / 2.0 / sqrt(2)) / 2);
    }
    double products = 0;
    for (int i = 0; i < COUNT; i += 2) {
        products += (double)values[i] * values[i + 1] / 4;
    }
    assert_true(fabs(products) < 5 * sqrt(COUNT / 2.0));

    draw(TRAINRT_UNIFORM, 4, 0, COUNT, values);
    for (int limit = -4; limit <= 4; limit++) {
        expect_share(limit, (limit + 4) / 8.0);
    }
}

static void depend_on_the_index_alone(void **state)
{
    (void)state;
    float later[INITIALIZER_BLOCK];
    draw(TRAINRT_NORMAL, 1, 0, COUNT, values);
    draw(TRAINRT_NORMAL, 1, COUNT / 2, INITIALIZER_BLOCK, later);
    assert_memory_equal(later, values + COUNT / 2, sizeof later);
}

/* Initializes a tensor of two slices, the first in the arena and the second on the host, and reads it back.
 */
static void initialize_as(trainrt_dtype dtype, void *stored)
{
    int64_t bytes = dtype_storage_bytes(dtype, COUNT);
    tensor_slice slices[] = {{.tensor = 0, .elements = 1000},
                             {.tensor = 1, .first = 1000, .elements = COUNT - 1000}};
    named_tensor weight = {.name = "weight",
                           .type = TYPE(dtype, COUNT),
                           .slices = {slices, 2},
                           .state = {.distribution = TRAINRT_NORMAL, .scale = 1}};
    const tensor_location locations[] = {location_in(TIER_DEVICE, 0), location_in(TIER_HOST, 0)};
    device *ref;
    assert_ok(device_open(&(trainrt_device_options){.name = "ref"}, &ref, &error));
    assert_ok(ref->methods->allocate_arena(ref, bytes, &error));
    assert_ok(ref->methods->resize(ref, TIER_HOST, bytes, 0, &error));
    tensor_access access = {ref, locations};
    assert_ok(state_initialize(access, &weight, 0, KEY, &error));
    assert_ok(state_read(access, &weight, 0, stored, bytes, &error));
    device_destroy(ref);
}

static void are_rounded_to_the_stored_dtype(void **state)
{
    (void)state;
    static uint16_t narrow[COUNT];
    initialize_as(TRAINRT_F32, values);
    initialize_as(TRAINRT_BF16, narrow);
    expect_share(1, erfc(-1 / sqrt(2)) / 2);
    for (int i = 0; i < COUNT; i++) {
        require(narrow[i] == bf16_from_float(values[i]), "element %d is not the f32 one, rounded", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follow_their_distribution),
        cmocka_unit_test(depend_on_the_index_alone),
        cmocka_unit_test(are_rounded_to_the_stored_dtype),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
