/* Tests of the estimates: machines, their files and calibration, and the timelines of plans. */
#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "base/text.h"
#include "runtime/estimate/machine.h"
#include "tests/runtime/support.h"
#include "trainrt_study.h"

#define HEAD "{\"format\": \"trainrt-machine\", \"version\": 1, "
#define LIKE_V100 HEAD "\"like\": \"v100\", "

static bool is_near(double value, double expected)
{
    return fabs(value - expected) <= 1e-9 * fabs(expected);
}

static trainrt_machine *load(const char *text)
{
    trainrt_machine *machine = NULL;
    assert_ok(trainrt_machine_load(scratch_text("machine.json", text).text, &machine, &error));
    return machine;
}

static trainrt_graph *one_product(int64_t side)
{
    trainrt_graph *g = new_graph();
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(side, side));
    trainrt_graph_loss(
        g, classify(g, APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(side, side), 0.1)), NO_SETTINGS)));
    return g;
}

static double product_seconds(const trainrt_machine *machine, int64_t side)
{
    trainrt_graph *g = one_product(side);
    trainrt_trainer *trainer = new_trainer(g, (recipe){.trainer.machine = machine});
    assert_fails(trainrt_trainer_start(trainer, &error), TRAINRT_INVALID, "only plans");
    const trace_op *op = trainrt_trainer_trace(trainer)->ops;
    while (op->op_class != TRACE_CLASS_MATMUL) {
        op++;
    }
    double seconds = op->seconds;
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
    return seconds;
}

static void an_estimate_is_the_roofline_at_the_clock(void **state)
{
    (void)state;
    trainrt_machine *machine =
        load(HEAD "\"memory_bytes\": \"1GiB\", \"f32_flops_per_s\": 1e12, \"memory_bytes_per_s\": 1e11,"
                  "\"out_bytes_per_s\": 1e9, \"in_bytes_per_s\": 1e9, \"compute_efficiency\": 0.5,"
                  "\"launch_seconds\": 0, \"busy_watts\": 300, \"idle_watts\": 100, \"_note\": 1}");
    assert_true(is_near(product_seconds(machine, 1000), 2e9 / 0.5e12));
    assert_true(is_near(product_seconds(machine, 10), 1200 / 0.8e11));
    assert_ok(trainrt_machine_set_clock(machine, 0.8, &error));
    assert_true(is_near(product_seconds(machine, 1000), 2e9 / 0.4e12));
    assert_true(is_near(product_seconds(machine, 10), 1200 / 0.8e11));
    trainrt_machine_report report = {.size = sizeof report};
    assert_ok(trainrt_machine_describe(machine, &report, &error));
    assert_true(is_near(report.busy_watts, 100 + 200 * 0.8 * 0.8 * 0.8));
    assert_fails(trainrt_machine_set_clock(machine, NAN, &error), TRAINRT_INVALID, "not between");
    trainrt_machine_destroy(machine);
}

static void the_nearest_timing_of_the_kernel_decides(void **state)
{
    (void)state;
    trainrt_machine *machine =
        load(LIKE_V100
             "\"timings\": ["
             "{\"kernel\": \"linear\", \"flops\": 2e9, \"bytes\": 12e6, \"seconds\": 1},"
             "{\"kernel\": \"linear\", \"flops\": 2e3, \"bytes\": 1200, \"seconds\": 1e-6},"
             "{\"kernel\": \"linear_backward_input\", \"flops\": 2e9, \"bytes\": 12e6, \"seconds\": 99}]}");
    assert_true(fabs(product_seconds(machine, 1000) - 1) < 0.01);
    assert_true(fabs(product_seconds(machine, 10) - 1e-6) < 1e-8);
    assert_true(fabs(product_seconds(machine, 2000) - 8) < 0.4);
    trainrt_machine_destroy(machine);
}

static void a_calibrated_machine_survives_its_file(void **state)
{
    (void)state;
    trainrt_machine *machine = NULL;
    trainrt_machine *again = NULL;
    trainrt_graph *g = one_product(24);
    trainrt_trainer *trainer = new_trainer(g, (recipe){.device.name = "ref"});
    assert_ok(trainrt_machine_create(&(trainrt_device_options){sizeof(trainrt_device_options), .name = "ref"},
                                     &machine, &error));
    assert_fails(trainrt_machine_calibrate(machine, trainer, &error), TRAINRT_INVALID, "no measured times");
    double rough_seconds = product_seconds(machine, 24);
    train_briefly(trainer);
    assert_ok(trainrt_machine_calibrate(machine, trainer, &error));
    assert_ok(trainrt_machine_save(machine, scratch_path("saved.json").text, &error));
    assert_ok(trainrt_machine_load(scratch_path("saved.json").text, &again, &error));
    const trace_op *op = trainrt_trainer_trace(trainer)->ops;
    while (op->op_class != TRACE_CLASS_MATMUL) {
        op++;
    }
    double ratio = product_seconds(again, 24) / op->seconds;
    assert_true(ratio > 0.999 && ratio < 1.251);
    assert_true(product_seconds(again, 24) != rough_seconds);
    trainrt_machine_destroy(machine);
    trainrt_machine_destroy(again);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

static device_facts facts_of(const char *text)
{
    trainrt_machine *written = load(text);
    trainrt_machine *machine = NULL;
    assert_ok(trainrt_machine_save(written, scratch_path("saved.json").text, &error));
    assert_ok(trainrt_machine_load(scratch_path("saved.json").text, &machine, &error));
    device *stand_in = NULL;
    assert_ok(machine_open_device(machine, &(trainrt_device_options){0}, &stand_in, &error));
    device_facts facts = stand_in->facts;
    device_destroy(stand_in);
    trainrt_machine_destroy(written);
    trainrt_machine_destroy(machine);
    return facts;
}

#define WITH_DISK LIKE_V100 "\"disk_read_bytes_per_s\": 3e9, \"disk_write_bytes_per_s\": 2e9, "

static void a_machine_file_gives_the_host_and_the_disk(void **state)
{
    (void)state;
    device_facts bare = facts_of(LIKE_V100 "\"name\": \"bare\"}");
    assert_true(bare.tiers[TIER_HOST].free_bytes == TRAINRT_UNLIMITED && !link_has_disk(&bare.link) &&
                !bare.reads_in_place);

    device_facts roomy = facts_of(
        WITH_DISK "\"host_bytes\": \"8GiB\", \"disk_bytes\": 5e11, \"host_memory_bytes_per_s\": 27e9}");
    assert_int_equal(roomy.tiers[TIER_HOST].free_bytes, 8 * GIB);
    assert_int_equal(roomy.tiers[TIER_DISK].free_bytes, INT64_C(500000000000));
    assert_true(roomy.reads_in_place && !roomy.link.host_is_disk);
    assert_memory_equal(roomy.link.bytes_per_s, ((double[]){0, 12e9, 12e9, 2e9, 3e9}),
                        sizeof roomy.link.bytes_per_s);

    device_facts starved = facts_of(WITH_DISK "\"host_memory_bytes_per_s\": 13e9}");
    assert_memory_equal(starved.link.bytes_per_s, ((double[]){0, 5e9, 5e9, 2e9, 3e9}),
                        sizeof starved.link.bytes_per_s);
}

static void a_bad_machine_file_is_refused_with_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {HEAD "\"name\": \"bare\"}", "memory_bytes"},
        {HEAD "\"memory_bytes\": 8e9}", "f32_flops_per_s"},
        {LIKE_V100 "\"disk_bytes\": 1e12}", "a disk needs both"},
        {WITH_DISK "\"device\": \"cpu\"}", "no third tier"},
        {LIKE_V100 "\"host_bytes\": 64}", "\"host_bytes\" is 64 bytes"},
        {HEAD "\"like\": \"v200\"}", "no built-in machine"},
        {LIKE_V100 "\"memory_gb\": 24}", "no field \"memory_gb\""},
        {LIKE_V100 "\"memory_bytes\": 24}", "write it like 24e9"},
        {LIKE_V100 "\"f32_flops_per_s\": 82.6}", "write it like 82.6e12"},
        {LIKE_V100 "\"in_bytes_per_s\": \"fast\"}", "in_bytes_per_s"},
        {LIKE_V100 "\"compute_efficiency\": 60}", "compute_efficiency"},
        {LIKE_V100 "\"idle_watts\": 400}", "more than \"busy_watts\""},
        {LIKE_V100 "\"timings\": [{\"kernel\": \"add\", \"flops\": 0, \"bytes\": 8, \"seconds\": 0}]}",
         "timings[0]"},
        {"{\"format\": \"trainrt-machine\", \"version\": 2}", "only 1 is known"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trainrt_machine *machine = NULL;
        assert_fails(trainrt_machine_load(scratch_text("bad.json", cases[i][0]).text, &machine, &error),
                     TRAINRT_INVALID, cases[i][1]);
        assert_null(machine);
    }
}

static trainrt_block block_at(const trainrt_study *study, int64_t index)
{
    trainrt_block block = {.size = sizeof block};
    assert_ok(trainrt_study_block(study, index, &block, &error));
    return block;
}

static trainrt_span span_at(const trainrt_study *study, int64_t index)
{
    trainrt_span span = {.size = sizeof span};
    assert_ok(trainrt_study_span(study, index, &span, &error));
    return span;
}

static void assert_blocks_are_apart(const trainrt_study *study, int64_t count, int64_t budget_bytes)
{
    for (int64_t i = 0; i < count; i++) {
        trainrt_block a = block_at(study, i);
        assert_true(a.offset_bytes + a.bytes <= budget_bytes && a.start_seconds <= a.end_seconds);
        for (int64_t j = 0; j < i; j++) {
            trainrt_block b = block_at(study, j);
            bool share_bytes =
                a.offset_bytes < b.offset_bytes + b.bytes && b.offset_bytes < a.offset_bytes + a.bytes;
            assert_false(share_bytes && a.start_seconds < b.end_seconds && b.start_seconds < a.end_seconds);
        }
    }
}

/* Every wait has a cause, and the spans add up to the plan's figures. */
static void assert_spans_tell_the_plan(const trainrt_study *study, int64_t count, const trainrt_plan *plan)
{
    double free_at[TRAINRT_QUEUE_IN + 1] = {0};
    int64_t replays = 0;
    for (int64_t i = 0; i < count; i++) {
        trainrt_span span = span_at(study, i);
        assert_true(span.start_seconds ==
                    (span.awaited < 0 ? free_at[span.queue] : span_at(study, span.awaited).end_seconds));
        free_at[span.queue] = span.end_seconds;
        replays += span.is_replay;
    }
    assert_int_equal(replays, plan->cost.replays);
    assert_true(fmax(free_at[0], fmax(free_at[1], free_at[2])) == plan->cost.seconds);
}

static void a_study_accounts_for_every_byte_and_second(void **state)
{
    (void)state;
    trainrt_machine *machine = load(LIKE_V100 "\"in_bytes_per_s\": 1e8, \"out_bytes_per_s\": 1e8}");
    plan_cost exercised = {0};
    for (uint64_t seed = 0; seed < 4; seed++) {
        trainrt_graph *g = random_network(seed);
        recipe how = {.trainer.machine = machine, .planning = {.budget_share = 0.6, .effort = "low"}};
        trainrt_trainer *trainer = new_trainer(g, how);
        const trainrt_plan *plan = trainrt_trainer_plan(trainer);
        trainrt_study *study = NULL;
        trainrt_study_report totals = {.size = sizeof totals};
        trainrt_trace_report trace = {.size = sizeof trace};
        assert_ok(trainrt_trainer_study(trainer, &study, &error));
        assert_ok(trainrt_study_describe(study, &totals, &error));
        assert_ok(trainrt_trace_describe(trainrt_trainer_trace(trainer), &trace, &error));
        assert_true(is_near(trace.compute_seconds + totals.replay_seconds + totals.stall_seconds,
                            plan->cost.seconds));
        assert_blocks_are_apart(study, totals.block_count, plan->budget_bytes[TIER_DEVICE]);
        assert_spans_tell_the_plan(study, totals.span_count, plan);
        int64_t out_bytes = 0;
        for (int64_t i = 0; i < trace.tensor_count; i++) {
            trainrt_tensor_story tensor = {.size = sizeof tensor};
            assert_ok(trainrt_study_tensor(study, i, &tensor, &error));
            bool is_live = tensor.first_op <= totals.peak_op && totals.peak_op <= tensor.last_op;
            trace.unconstrained_bytes -= is_live ? tensor.bytes : 0;
            out_bytes += tensor.copies_out * tensor.bytes;
            assert_true(tensor.action == TRAINRT_KEEP ? tensor.replays == 0 : tensor.reason[0] != '\0');
        }
        assert_int_equal(trace.unconstrained_bytes, 0);
        assert_int_equal(out_bytes, plan->cost.copied_bytes[TASK_OUT]);
        assert_fails(trainrt_study_span(study, -1, NULL, &error), TRAINRT_INVALID, "none of index -1");
        exercised.copied_bytes[TASK_OUT] += out_bytes;
        exercised.replays += plan->cost.replays;
        trainrt_study_destroy(study);
        trainrt_trainer_destroy(trainer);
        trainrt_graph_destroy(g);
    }
    assert_true(exercised.copied_bytes[TASK_OUT] > 0 && exercised.replays > 0);
    trainrt_machine_destroy(machine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_estimate_is_the_roofline_at_the_clock),
        cmocka_unit_test(the_nearest_timing_of_the_kernel_decides),
        cmocka_unit_test(a_calibrated_machine_survives_its_file),
        cmocka_unit_test(a_machine_file_gives_the_host_and_the_disk),
        cmocka_unit_test(a_bad_machine_file_is_refused_with_the_cause),
        cmocka_unit_test(a_study_accounts_for_every_byte_and_second),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
