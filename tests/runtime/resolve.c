/* The resolver, on a plan that is small enough to work out by hand. */
#include "runtime/execute/resolve.h"

#include "base/size.h"
#include "runtime/devices/file_tensors.h"
#include "tests/support/testing.h"

/* Every tensor and the workspace fill one slot. */
#define SLOT INT64_C(256)

enum { WEIGHT, X, SAVED, Y };
enum { FIRST, SECOND, UPDATE };

static trace_tensor tensors[] = {
    [WEIGHT] = {.name = "weight", .bytes = SLOT, .kind = TRAINRT_PARAMETER},
    [X] = {.name = "x", .bytes = SLOT, .kind = TRAINRT_INPUT},
    [SAVED] = {.name = "saved", .bytes = SLOT, .kind = TRAINRT_ACTIVATION},
    [Y] = {.name = "y", .bytes = SLOT, .kind = TRAINRT_OUTPUT},
};

static trace_op ops[] = {
    [FIRST] = {.name = "first",
               .reads = {(int32_t[]){WEIGHT, X}, 2},
               .writes = {(int32_t[]){SAVED}, 1},
               .workspace_bytes = SLOT},
    [SECOND] = {.name = "second", .reads = {(int32_t[]){X}, 1}, .writes = {(int32_t[]){Y}, 1}},
    [UPDATE] = {.name = "update",
                .reads = {(int32_t[]){SAVED}, 1},
                .updates = {(int32_t[]){WEIGHT}, 1},
                .once = true},
};

/* `saved` and `y` take turns in the arena's slot 2, so each is copied out, and `y` goes to `y_host_at`. */
static resolved_plan resolve_example(int64_t y_host_at)
{
    trainrt_trace trace = {.alignment = SLOT,
                           .link = {.present = true},
                           .tensors = tensors,
                           .tensor_count = COUNT_OF(tensors),
                           .ops = ops,
                           .op_count = COUNT_OF(ops)};
    plan_task tasks[] = {
        {.kind = TASK_IN, .index = X, .at = SLOT},
        {.kind = TASK_RUN, .index = FIRST, .at = 3 * SLOT, .offset_count = 1},
        {.kind = TASK_OUT, .index = SAVED, .at = SLOT},
        {.kind = TASK_RUN, .index = SECOND, .at = NO_OFFSET, .first_offset = 1, .offset_count = 1},
        {.kind = TASK_OUT, .index = Y, .at = y_host_at},
        {.kind = TASK_IN, .index = SAVED, .at = 2 * SLOT},
        {.kind = TASK_RUN, .index = UPDATE, .at = NO_OFFSET},
    };
    int64_t offsets[] = {2 * SLOT, 2 * SLOT};
    trainrt_plan plan = {
        .budget_bytes = {[TIER_DEVICE] = 4 * SLOT, [TIER_HOST] = 3 * SLOT},
        .has_host_addresses = true,
        .layout = {.places = {[TIER_DEVICE] = &(plan_place){WEIGHT, 0}, [TIER_HOST] = &(plan_place){X, 0}},
                   .counts = {[TIER_DEVICE] = 1, [TIER_HOST] = 1}},
        .tasks = tasks,
        .task_count = COUNT_OF(tasks),
        .offsets = offsets,
        .offset_count = COUNT_OF(offsets)};
    resolved_plan resolved = {0};
    assert_ok(plan_check(&trace, &plan, &error));
    assert_ok(plan_resolve(&trace, &plan, FILES_IN_PLACE, &resolved, &error));
    return resolved;
}

static void tasks_get_their_offsets_waits_and_dead_bytes(void **state)
{
    (void)state;
    /* The copy in of `saved` conflicts with `second` too, but the copy out of `y` has already waited for
     * that. */
    const struct {
        int64_t arena_slot;
        int64_t host_slot;
        int32_t awaited;
        int64_t dead_slot;
    } expected[] = {
        {1, 0, NO_TASK, -1}, /* in x */
        {3, 0, 0, 3},        /* run first, with its workspace */
        {2, 1, 1, 2},        /* out saved */
        {0, 0, 2, 1},        /* run second */
        {2, 2, 3, -1},       /* out y */
        {2, 1, 4, -1},       /* in saved */
        {0, 0, 5, 2},        /* run update */
    };
    resolved_plan resolved = resolve_example(2 * SLOT);
    assert_int_equal(resolved.list.task_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const device_task *task = &resolved.list.tasks[i];
        task_per_queue waits = no_tasks();
        if (expected[i].awaited != NO_TASK) {
            waits.on[task_kind_queue(resolved.list.tasks[expected[i].awaited].kind)] = expected[i].awaited;
        }
        assert_memory_equal(&task->waits, &waits, sizeof waits);
        assert_int_equal(task->awaited, i + 1 < COUNT_OF(expected));
        assert_int_equal(task->at[TIER_DEVICE], expected[i].arena_slot * SLOT);
        assert_int_equal(task->at[TIER_HOST], expected[i].host_slot * SLOT);
        assert_int_equal(task->dead_count, expected[i].dead_slot >= 0);
        assert_true(task->dead_count == 0 || task->dead->at == expected[i].dead_slot * SLOT);
    }
    const trainrt_place operands[] = {{WEIGHT, 0},   {X, SLOT},         {SAVED, 2 * SLOT}, {X, SLOT},
                                      {Y, 2 * SLOT}, {SAVED, 2 * SLOT}, {WEIGHT, 0}};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        assert_int_equal(resolved.operands[i].tensor, operands[i].tensor);
        assert_int_equal(resolved.operands[i].at, operands[i].at);
    }
    resolved_plan_release(&resolved);
}

static void an_output_that_gave_way_is_found_on_the_host(void **state)
{
    (void)state;
    const tensor_location expected[] = {[WEIGHT] = location_in(TIER_DEVICE, 0),
                                        [X] = location_in(TIER_HOST, 0),
                                        [SAVED] = location_nowhere(),
                                        [Y] = location_in(TIER_HOST, 2 * SLOT)};
    resolved_plan resolved = resolve_example(2 * SLOT);
    assert_memory_equal(resolved.locations, expected, sizeof expected);
    assert_int_equal(resolved.extent_bytes[TIER_DEVICE], 4 * SLOT);
    assert_int_equal(resolved.extent_bytes[TIER_HOST], 3 * SLOT);
    assert_int_equal(resolved.overwritten_input, -1);
    resolved_plan_release(&resolved);
}

static void an_input_that_is_written_over_is_named(void **state)
{
    (void)state;
    resolved_plan resolved = resolve_example(0);
    assert_int_equal(resolved.overwritten_input, X);
    resolved_plan_release(&resolved);
}

static void a_tensor_in_a_file_takes_no_room(void **state)
{
    (void)state;
    trace_tensor frozen[] = {
        {.name = "frozen", .bytes = SLOT, .kind = TRAINRT_PARAMETER, .constant = true, .in_file = true}};
    trainrt_trace trace = {
        .link = {.present = true, .bytes_per_s[TASK_READ] = 1}, .tensors = frozen, .tensor_count = 1};
    plan_task tasks[] = {{.kind = TASK_READ, .at = SLOT}, {.kind = TASK_IN}};
    trainrt_plan plan = {.layout = {.places[TIER_DISK] = &(plan_place){0, 5 * SLOT}, .counts[TIER_DISK] = 1},
                         .tasks = tasks,
                         .task_count = COUNT_OF(tasks)};
    for (file_tensor_source source = FILES_IN_PLACE; source <= FILES_LOADED; source++) {
        resolved_plan resolved = {0};
        assert_ok(plan_resolve(&trace, &plan, source, &resolved, &error));
        bool is_in_place = source == FILES_IN_PLACE;
        assert_int_equal(resolved.list.tasks[0].at[TIER_DISK], is_in_place ? file_tensor_at(0) : 5 * SLOT);
        assert_int_equal(resolved.extent_bytes[TIER_DISK], is_in_place ? 0 : 6 * SLOT);
        assert_int_equal(resolved.extent_bytes[TIER_HOST], 2 * SLOT);
        assert_int_equal(resolved.list.tasks[1].waits.on[QUEUE_DISK], 0);
        resolved_plan_release(&resolved);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_get_their_offsets_waits_and_dead_bytes),
        cmocka_unit_test(an_output_that_gave_way_is_found_on_the_host),
        cmocka_unit_test(an_input_that_is_written_over_is_named),
        cmocka_unit_test(a_tensor_in_a_file_takes_no_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
