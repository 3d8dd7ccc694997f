/* Initializers draw from the distribution that was asked for, wherever a draw begins. */
#include "runtime/trainer/initializers.h"

#include <math.h>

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follow_their_distribution),
        cmocka_unit_test(depend_on_the_index_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
