/* Three tiers on `ref`, and the cpu's two, with real files that are sound or damaged. */
#include "runtime/devices/builtin.h"
#include "tests/runtime/tiered.h"

static void scramble(trainrt_trainer *trainer, uint64_t seed)
{
    ref_device_scramble(trainer->device, seed);
}

static void three_tiers_keep_the_bits(void **state)
{
    (void)state;
    check_three_tiers_keep_the_bits(&(tiered_device){{.name = "ref"}, scramble});
}

static void damaged_files_stop_the_step(void **state)
{
    (void)state;
    for (int i = 0; TEST_DEVICES[i] != NULL; i++) {
        tiered_device how = {{.name = TEST_DEVICES[i], .threads = 1}, scramble};
        check_a_flipped_byte_in_the_swap_file(&how);
        check_a_swap_file_that_cannot_be_read(&how);
        check_a_weight_file_that_changes(&how);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_tiers_keep_the_bits),
        cmocka_unit_test(damaged_files_stop_the_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
