/* The table of dtypes: its names, its sizes, its conversions, and the codec of nf4. */
#include <math.h>

#include "base/dtype.h"
#include "base/nf4.h"
#include "tests/support/testing.h"

static void tensor_dtypes_are_found_by_their_names(void **state)
{
    (void)state;
    for (trainrt_dtype dtype = TRAINRT_F32; dtype_exists(dtype); dtype++) {
        trainrt_dtype found;
        assert_true(dtype_find(dtype_name(dtype), &found) && found == dtype);
        assert_ptr_equal(dtype_find_safetensors(dtype_of(dtype)->safetensors_name),
                         dtype == TRAINRT_NF4 ? NULL : dtype_of(dtype));
        assert_int_equal(dtype_stored_elements(dtype, dtype_storage_bytes(dtype, 1024)), 1024);
    }
    trainrt_dtype found;
    assert_false(dtype_find("i64", &found));
    assert_false(dtype_exists((trainrt_dtype)-1));
    assert_int_equal(dtype_find_safetensors("I64")->block_bytes, 8);
    assert_null(dtype_find_safetensors("f32"));
}

/* The second and third lie halfway between two bf16 numbers. */
static void bf16_rounds_to_even_in_place(void **state)
{
    (void)state;
    float values[] = {-2.5F, 1 + 0x1p-8F, 1 + 0x3p-8F, INFINITY, NAN};
    dtype_of(TRAINRT_BF16)->from_f32(values, values, COUNT_OF(values));
    dtype_of(TRAINRT_BF16)->to_f32(values, values, COUNT_OF(values));
    assert_memory_equal(values, ((float[]){-2.5F, 1, 1 + 0x1p-6F, INFINITY}), 4 * sizeof(float));
    assert_true(isnan(values[4]));
}

static void f16_widens_in_place(void **state)
{
    (void)state;
    const uint16_t halves[] = {0x3c00, 0x8001, 0x7bff, 0xfc00, 0x7e00};
    float values[COUNT_OF(halves)];
    memcpy(values, halves, sizeof halves);
    dtype_find_safetensors("F16")->to_f32(values, values, COUNT_OF(values));
    assert_memory_equal(values, ((float[]){1, -0x1p-24F, 65504, -INFINITY}), 4 * sizeof(float));
    assert_true(isnan(values[4]));
}

static uint16_t f16_of(float value)
{
    uint16_t bits;
    dtype_of(TRAINRT_F16)->from_f32(&value, &bits, 1);
    return bits;
}

/* Goes through every finite f16, and the halfway point above each. The last one's is the start of infinity.
 */
static void f16_rounds_to_even(void **state)
{
    (void)state;
    for (uint16_t bits = 0; bits < F16_EXPONENT; bits++) {
        float value = f16_to_float(bits);
        float halfway = (value + fminf(f16_to_float((uint16_t)(bits + 1)), 0x1p16F)) / 2;
        assert_int_equal(f16_of(-value), bits | F16_SIGN);
        assert_int_equal(f16_of(nextafterf(halfway, 0)), bits);
        assert_int_equal(f16_of(halfway), bits + bits % 2);
        assert_int_equal(f16_of(nextafterf(halfway, INFINITY)), bits + 1);
    }
    assert_true(isnan(f16_to_float(f16_of(NAN))));
}

/* A whole block, a block of zeros, and a partial block whose last element has no partner. */
static void nf4_takes_the_nearest_level(void **state)
{
    (void)state;
    enum { COUNT = 2 * NF4_BLOCK_ELEMENTS + 3 };
    float halfway = (nf4_levels[7] + nf4_levels[8]) / 2;
    float values[COUNT] = {-4, 2, 4 * halfway, 4 * nextafterf(halfway, 1), [COUNT - 3] = 0.5F, -0.25F, 0.1F};
    uint8_t codes[3][NF4_BLOCK_CODE_BYTES];
    float scales[3];
    nf4_quantize(values, COUNT, (uint8_t *)codes, scales);
    assert_memory_equal(scales, ((float[]){4, 0, 0.5F}), sizeof scales);
    assert_memory_equal(codes[0], ((uint8_t[]){0x0c, 0x78, 0x77}), 3);
    assert_memory_equal(codes[1], ((uint8_t[]){0x77, 0x77}), 2);
    assert_memory_equal(codes[2], ((uint8_t[]){0xf2, 0x97, 0}), 3);
    nf4_dequantize((uint8_t *)codes, scales, COUNT, values);
    assert_true(values[1] == 4 * nf4_levels[12] && values[COUNT - 1] == nf4_levels[9] / 2);

    values[5] = NAN;
    nf4_quantize(values, COUNT, (uint8_t *)codes, scales);
    assert_true(isnan(scales[0]));
}

static void nested_scales_follow_their_group(void **state)
{
    (void)state;
    const float levels[NF4_NESTED_LEVEL_COUNT] = {-1, [255] = 0.5F};
    nf4_nesting nesting = {levels, (const float[]){2, 8}, .group_blocks = 256, .offset = 3};
    float scales[3];
    nf4_decode_scales(&nesting, (const uint8_t[]){0, 255, 255}, 254, 3, scales);
    assert_memory_equal(scales, ((float[]){1, 4, 7}), sizeof scales);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensor_dtypes_are_found_by_their_names),
        cmocka_unit_test(bf16_rounds_to_even_in_place),
        cmocka_unit_test(f16_widens_in_place),
        cmocka_unit_test(f16_rounds_to_even),
        cmocka_unit_test(nf4_takes_the_nearest_level),
        cmocka_unit_test(nested_scales_follow_their_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
