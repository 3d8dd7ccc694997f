/* The search's running sums against the same figures worked out afresh. */
#include "base/size.h"
#include "planner/lower/timing.h"
#include "planner/search/estimate.h"
#include "planner/search/moves.h"
#include "tests/planner/traces.h"

#include <math.h>

enum { BUCKET_COUNT = 9 };

static void assert_sums_are_right(timeline *line, run_schedule *schedule)
{
    timeline_store(line, schedule);
    double room_bytes[BUCKET_COUNT];
    estimator costs = {.host_limit_bytes = HUGE_VAL, .room_bytes = room_bytes};
    assert_true(estimate_cost(&costs, line, HUGE_VAL) < HUGE_VAL);
    assert_int_equal((int64_t)costs.excess_bytes, schedule_levels(schedule, NULL));
    array_pool pool = {0};
    schedule_timer *timer =
        schedule_timer_create(line->problem, schedule->run_count, schedule->use_count, &pool);
    require(timer, "out of memory");
    assert_int_equal(llround(line->moved_bytes), time_schedule(timer, schedule, GIB, 1)->moved_bytes);
    pool_release(&pool);
}

static void sums_stay_right_through_moves_and_their_undoing(void **state)
{
    (void)state;
    int32_t replays = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        trainrt_trace *trace = seed % 4 ? random_trace(seed, 25) : training_trace(seed, 4);
        trace->link.latency_s = 0;
        planner_request request = request_for("auto", 0);
        planning_problem problem;
        assert_ok(problem_prepare(&problem, trace, &request, ALLOW_BOTH, &error));
        run_schedule schedule = {0};
        timeline line = {0};
        mover moves = {.line = &line, .random = random_start(seed)};
        schedule_in_order(&schedule, &problem, NULL);
        timeline_load(&line, &schedule, BUCKET_COUNT);
        mover_prepare(&moves, &problem, BUCKET_COUNT, &problem.pool);
        for (int32_t turn = 0; turn < 500; turn++) {
            bool moved = move_at_random(&moves);
            moved = moved && (line.violations || moves.chain.count == 0 || turn % 2 || move_deepen(&moves));
            timeline_refresh(&line);
            if (moved && line.violations == 0 && turn % 3) {
                timeline_commit(&line);
            } else {
                timeline_undo(&line);
            }
            assert_sums_are_right(&line, &schedule);
        }
        replays += line.live_count - trace->op_count;
        timeline_release(&line);
        schedule_release(&schedule);
        problem_release(&problem);
        trace_destroy(trace);
    }
    assert_true(replays > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(sums_stay_right_through_moves_and_their_undoing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
