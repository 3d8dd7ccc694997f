/* Each 64 random bits give two elements, by the Box-Muller transform if they are to be normal. Its logarithm,
 * sine and cosine are short series here. The compiler makes vector code of them, and unlike a C library's
 * they give the same bits on every machine. */
#include "runtime/trainer/state/initializers.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

enum { PAIRS = INITIALIZER_BLOCK / 2 };

/* In (0, 1), from the low 23 bits. */
static inline float open_unit(uint32_t bits)
{
    return ((float)(int32_t)(bits & 0x7fffffU) + 0.5F) * 0x1p-23F;
}

/* x = 2^n m, with m within a factor of sqrt(2) of 1, and log m = 2 artanh((m - 1) / (m + 1)). */
static inline float logarithm(float x)
{
    const int32_t root_of_half = 0x3f3504f3;
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    int32_t n = (bits - root_of_half) >> 23;
    bits -= n * (1 << 23);
    float m;
    memcpy(&m, &bits, sizeof m);
    float s = (m - 1) / (m + 1);
    float square = s * s;
    return (float)n * (float)M_LN2 +
           s * (2 + square * (2.0F / 3 + square * (2.0F / 5 + square * (2.0F / 7))));
}

/* The series reach f32's precision within a quarter turn of 0, and one more random bit gives the other half
 * of the circle. */
static void make_normal(const uint32_t low[PAIRS], const uint32_t high[PAIRS], float scale,
                        float *restrict values)
{
    for (int64_t i = 0; i < PAIRS; i++) {
        float radius = scale * sqrtf(-2 * logarithm(open_unit(low[i])));
        float angle = (float)M_PI * (open_unit(high[i]) - 0.5F);
        float q = angle * angle;
        float sine = 1 - q * (1.0F / 72) * (1 - q * (1.0F / 110));
        sine = angle * (1 - q * (1.0F / 6) * (1 - q * (1.0F / 20) * (1 - q * (1.0F / 42) * sine)));
        float cosine = 1 - q * (1.0F / 56) * (1 - q * (1.0F / 90) * (1 - q * (1.0F / 132)));
        cosine = 1 - q * 0.5F * (1 - q * (1.0F / 12) * (1 - q * (1.0F / 30) * cosine));
        float side = (float)(1 - 2 * (int32_t)(high[i] >> 31));
        values[2 * i] = radius * cosine * side;
        values[2 * i + 1] = radius * sine;
    }
}

static void draw_block(const trainrt_state_options *options, uint64_t key, int64_t first, float *values)
{
    float scale = (float)options->scale;
    if (options->distribution == TRAINRT_CONSTANT) {
        for (int i = 0; i < INITIALIZER_BLOCK; i++) {
            values[i] = scale;
        }
        return;
    }
    uint32_t low[PAIRS];
    uint32_t high[PAIRS];
    for (int64_t i = 0; i < PAIRS; i++) {
        uint64_t bits = random_at(key, (uint64_t)(first / 2 + i));
        low[i] = (uint32_t)bits;
        high[i] = (uint32_t)(bits >> 32);
    }
    if (options->distribution == TRAINRT_NORMAL) {
        make_normal(low, high, scale, values);
        return;
    }
    for (int64_t i = 0; i < PAIRS; i++) {
        values[2 * i] = scale * (2 * open_unit(low[i]) - 1);
        values[2 * i + 1] = scale * (2 * open_unit(high[i]) - 1);
    }
}

void initializer_draw(const trainrt_state_options *options, uint64_t key, int64_t first, int64_t count,
                      float *values)
{
    for (int64_t done = 0; done < count; done += INITIALIZER_BLOCK) {
        draw_block(options, key, first + done, values + done);
    }
}
