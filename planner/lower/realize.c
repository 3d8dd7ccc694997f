/* The steps from a schedule to a timed plan. */
#include "planner/lower/realize.h"

#include <math.h>

#include "base/ranking.h"
#include "base/size.h"
#include "planner/lower/host_places.h"
#include "planner/lower/requeue.h"

/* Plans whose times differ by less than this share are equally fast. */
#define SAME_TIME 1e-11
/* A plan may be slower by this share of the time of the copies that it saves. */
#define TRAFFIC_SHARE 2e-4

/* A plan whose time is within this share of the ops' own is not worth improving. */
#define NEGLIGIBLE_LOSS 1e-4

plan_contest contest_start(const planning_problem *problem, planner_effort effort)
{
    return (plan_contest){
        .problem = problem,
        .effort = effort,
        .least_device_bytes = INT64_MAX,
        .least_host_bytes = INT64_MAX,
        .work_limit = INT64_MAX,
        .seconds_to_beat = HUGE_VAL,
    };
}

/* Of two that are equal in time and traffic the newer wins, so that a caller can offer one with more slack.
 */
static bool beats(const plan_cost *newer, const plan_cost *older, double seconds_per_byte)
{
    int64_t more_bytes = 0;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        more_bytes += newer->copied_bytes[kind] - older->copied_bytes[kind];
    }
    double more_seconds = newer->seconds - older->seconds + seconds_per_byte * (double)more_bytes;
    if (fabs(more_seconds) > SAME_TIME * older->seconds) {
        return more_seconds < 0;
    }
    return more_bytes ? more_bytes < 0 : newer->replays <= older->replays;
}

static void enter(plan_contest *contest, trainrt_plan *plan, bool by_time_alone)
{
    const trace_link *link = &contest->problem->trace->link;
    double seconds_per_byte =
        link->present && !by_time_alone ? TRAFFIC_SHARE / link->bytes_per_s[TASK_IN] : 0;
    bool wins = plan && (!contest->best || beats(&plan->cost, &contest->best->cost, seconds_per_byte));
    plan_destroy(wins ? contest->best : plan);
    contest->best = wins ? plan : contest->best;
}

void contest_merge(plan_contest *contest, plan_contest *other)
{
    trainrt_plan *holder = contest->best;
    contest->best = other->best;
    other->best = NULL;
    enter(contest, holder, contest->effort == EFFORT_HIGH);
    contest->least_device_bytes = size_min(contest->least_device_bytes, other->least_device_bytes);
    contest->least_host_bytes = size_min(contest->least_host_bytes, other->least_host_bytes);
    contest->work += other->work;
    contest->out_of_memory |= other->out_of_memory;
}

bool contest_goes_on(const plan_contest *contest)
{
    return !contest->out_of_memory && contest->work < contest->work_limit;
}

bool contest_is_won(const plan_contest *contest)
{

    return contest->out_of_memory ||
           (contest->best &&
            contest->best->cost.seconds <= contest->problem->compute_seconds * (1 + NEGLIGIBLE_LOSS));
}

realize_outcome realize_walked(plan_contest *contest, const run_schedule *schedule, const walk_guide *guide)
{
    const planning_problem *problem = contest->problem;
    realize_outcome outcome = {.seconds = HUGE_VAL};
    trainrt_plan *plan = NULL;
    contest->out_of_memory =
        contest->out_of_memory || schedule->failed ||
        !walk_schedule(schedule, guide, &plan, &contest->work) ||
        (plan && guide->requeues && !requeue_copies(problem->trace, plan, &contest->work)) ||
        (plan && !assign_host_places(problem, plan, &contest->work)) ||
        (plan && plan_simulate(problem->trace, plan, &plan->cost, NULL) != TRAINRT_OK);
    if (plan && !contest->out_of_memory) {
        contest->work += 2000 + 200 * (int64_t)plan->task_count;
        outcome.host_bytes = plan->budget_bytes[TIER_HOST];
        contest->least_host_bytes = size_min(contest->least_host_bytes, outcome.host_bytes);
        outcome.seconds =
            outcome.host_bytes <= problem->budget_bytes[TIER_HOST] ? plan->cost.seconds : HUGE_VAL;
        if (outcome.seconds < HUGE_VAL) {
            enter(contest, plan, false);
            return outcome;
        }
    }
    plan_destroy(plan);
    return outcome;
}

/* Resident state ends where it starts, so its first and last blocks become one that wraps. What never leaves
 * is fixed lowest. The rest is offered to the packer stacked by how long it is away, which leaves one valley
 * to fill. */
static void stack_resident_state(const run_schedule *schedule, pacing *paced, ranked *order)
{
    int32_t count = 0;
    for (int32_t use = 0; use < schedule_uses_end(schedule, 0); use++) {
        int32_t tensor = schedule->uses[use].tensor;
        if (schedule->resident[tensor]) {
            const pack_block *first = &paced->blocks[paced->use_blocks[use]];
            const pack_block *last = &paced->blocks[paced->use_blocks[schedule->last_uses[tensor]]];
            order[count++] = (ranked){first == last ? -HUGE_VAL : last->start - first->end, use};
        }
    }
    ranking_sort(order, count);
    int64_t top = 0;
    for (int32_t i = 0; i < count; i++) {
        int32_t tensor = schedule->uses[order[i].id].tensor;
        const tensor_facts *facts = &schedule->problem->tensors[tensor];
        pack_block *first = &paced->blocks[paced->use_blocks[order[i].id]];
        int32_t last_use = schedule->last_uses[tensor];
        pack_block *last = &paced->blocks[paced->use_blocks[last_use]];
        first->at = facts->device_at != NO_OFFSET ? facts->device_at : top;
        first->fixed = first == last || facts->device_at != NO_OFFSET;
        if (first != last) {
            int32_t merged = paced->use_blocks[last_use];
            for (int32_t use = last_use; paced->use_blocks[use] == merged;
                 use = schedule->uses[use].previous) {
                paced->use_blocks[use] = paced->use_blocks[order[i].id];
            }
            bool is_away = last->start > first->end;
            first->start = is_away ? last->start : 0;
            first->end = is_away ? first->end : last->end;
            last->bytes = 0;
        }
        top += facts->bytes;
    }
}

static realize_outcome pack_and_walk(plan_contest *contest, const run_schedule *schedule, pacing *paced,
                                     realize_options options)
{
    int64_t budget_bytes = contest->problem->budget_bytes[TIER_DEVICE];
    realize_outcome outcome = {.seconds = HUGE_VAL};
    pack_job job = {
        .blocks = paced->blocks,
        .block_count = paced->block_count,
        .capacity_bytes = options.tightly ? 0 : budget_bytes,
        .work_limit = options.pack_work,
        .seed = (uint64_t)contest->work,
        .alignment = contest->problem->trace->alignment,
        .method = contest->pack_method,
    };
    if (!pack_blocks(&job)) {
        contest->out_of_memory = true;
        return outcome;
    }
    contest->work += job.work;
    contest->pack_method = job.method;
    contest->least_device_bytes = size_min(contest->least_device_bytes, job.height_bytes);
    if (job.height_bytes <= budget_bytes || !options.only_if_packed) {
        walk_guide guide = {.packed = paced,
                            .fetch_runs = contest->problem->trace->link.duplex ? NULL : paced->fetch_runs,
                            .requeues = paced->moved_bytes > 0 || job.height_bytes > budget_bytes};
        outcome = realize_walked(contest, schedule, &guide);
    }
    outcome.paced_seconds = paced->seconds;
    outcome.packed_bytes = job.height_bytes;
    return outcome;
}

realize_outcome realize_packed(plan_contest *contest, const run_schedule *schedule, realize_options options)
{
    realize_outcome outcome = {.seconds = HUGE_VAL};
    array_pool pool = {0};
    pacer *timer = pacer_create(contest->problem, schedule->run_count, schedule->use_count, &pool);
    ranked *order = TAKE(&pool, ranked, contest->problem->tensor_count);
    contest->out_of_memory |= pool.failed || schedule->failed;
    if (!contest->out_of_memory) {
        pacing *paced = pace_schedule(timer, schedule, options.limit_bytes, later(options.caution, 1));
        contest->work += 50 * (int64_t)schedule->use_count;
        if (paced->seconds < contest->seconds_to_beat) {
            stack_resident_state(schedule, paced, order);
            outcome = pack_and_walk(contest, schedule, paced, options);
        }
    }
    pool_release(&pool);
    return outcome;
}
