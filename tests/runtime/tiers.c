/* Three tiers on `ref`, and the cpu's two, with real files that are sound or damaged. */
#include "base/processors.h"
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

static trainrt_trainer *profiled_trainer(recipe how)
{
    trainrt_graph *g = new_graph();
    trainrt_graph_loss(g,
                       classify(g, APPLY(g, "gelu", VALUES(parameter(g, SHAPE(256, 256), 1)), NO_SETTINGS)));
    how.trainer.slice_limit_bytes = 64 * KIB;
    trainrt_trainer *trainer = new_trainer(g, how);
    trainrt_graph_destroy(g);
    train_briefly(trainer);
    return trainer;
}

/* A plan that uses the disk times it, and otherwise a probe does on request. The probe gives its room back.
 */
static void the_disk_is_timed(void **state)
{
    (void)state;
    const recipe recipes[] = {
        {.planning = {.budget_share = 0.5, .host_budget_bytes = 320 * KIB, .disk_budget_bytes = 2 * MIB}},
        {.planning.disk_budget_bytes = MIB, .trainer.measures_link = 1}};
    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        trainrt_trainer *trainer = profiled_trainer(recipes[i]);
        const double *speeds = trainrt_trainer_trace(trainer)->link.bytes_per_s;
        assert_true(speeds[TASK_READ] != TYPICAL_DISK_BYTES_PER_S &&
                    speeds[TASK_WRITE] != TYPICAL_DISK_BYTES_PER_S);
        assert_int_equal(trainer->tier_bytes[TIER_DISK] > 0, i == 0);
        trainrt_trainer_destroy(trainer);
    }
}

static void copies_cost_compute_when_no_processor_is_spare(void **state)
{
    (void)state;
    int32_t processors = processors_usable_count();
    for (int32_t threads = processors - (processors > 1); TEST_DEVICES[1] != NULL && threads <= processors;
         threads++) {
        trainrt_trainer *trainer =
            profiled_trainer((recipe){.device = {.name = "cpu", .threads = threads},
                                      .planning = {.budget_share = 0.5, .policy = "swap"}});
        double guessed = trainer->device->facts.link.compute_seconds_per_byte;
        double measured = trainrt_trainer_trace(trainer)->link.compute_seconds_per_byte;
        assert_true(threads < processors ? measured == 0
                                         : measured > 0 && guessed > 0 && measured != guessed);
        trainrt_trainer_destroy(trainer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_tiers_keep_the_bits),
        cmocka_unit_test(damaged_files_stop_the_step),
        cmocka_unit_test(the_disk_is_timed),
        cmocka_unit_test(copies_cost_compute_when_no_processor_is_spare),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
