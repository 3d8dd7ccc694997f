/* The table of dtypes: its names, its sizes, and conversions that work in place. */
#include <math.h>

#include "base/dtype.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensor_dtypes_are_found_by_their_names),
        cmocka_unit_test(bf16_rounds_to_even_in_place),
        cmocka_unit_test(f16_widens_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
