/* What the plans of real trainers must do, both the first and those that are made from measurements. */
#include "base/size.h"
#include "base/text.h"
#include "tests/runtime/support.h"

static void mark_changed(tensor_list tensors, bool *is_on_host)
{
    for (int32_t i = 0; i < tensors.count; i++) {
        is_on_host[tensors.ids[i]] = false;
    }
}

/* Returns how many copies to the device used a copy on the host that had been used before. */
static int64_t assert_no_needless_copy(const trainer_program *program, const char *policy)
{
    const trainrt_trace *trace = program->compiled.trace;
    const trainrt_plan *plan = program->plan;
    bool *is_on_host = calloc(2 * (size_t)trace->tensor_count, sizeof(bool));
    require(is_on_host != NULL, "out of memory");
    bool *was_fetched = is_on_host + trace->tensor_count;
    for (int32_t i = 0; i < plan->layout.counts[TIER_HOST]; i++) {
        is_on_host[plan->layout.places[TIER_HOST][i].tensor] = true;
    }
    int64_t reuses = 0;
    for (const plan_task *s = plan->tasks; s < plan->tasks + plan->task_count; s++) {
        if (s->kind == TASK_RUN) {
            mark_changed(trace->ops[s->index].writes, is_on_host);
            mark_changed(trace->ops[s->index].updates, is_on_host);
        } else if (s->kind == TASK_OUT) {
            require(!is_on_host[s->index], "%s copies %s out again", policy, trace->tensors[s->index].name);
            is_on_host[s->index] = true;
            was_fetched[s->index] = false;
        } else {
            reuses += was_fetched[s->index] && trace->tensors[s->index].kind != TRAINRT_INPUT;
            was_fetched[s->index] = true;
        }
    }
    free(is_on_host);
    return reuses;
}

/* Under the smallest budget that the policy can keep. */
static trainrt_trainer *tightest_trainer(const trainrt_graph *g, recipe *how)
{
    trainrt_trainer *trainer = NULL;
    trainrt_error refusal = {.working_budget_bytes = 1};
    do {
        require(refusal.working_budget_bytes > how->planning.budget_bytes, "%s", refusal.message);
        how->planning.budget_bytes = refusal.working_budget_bytes;
    } while (try_trainer(g, *how, &trainer, &refusal) != TRAINRT_OK);
    return trainer;
}

static void what_is_already_on_the_host_is_not_copied_out_again(void **state)
{
    (void)state;
    int64_t reuses = 0;
    for (int32_t i = 0; trainrt_policy_name(i) != NULL; i++) {
        trainrt_graph *g = random_network((uint64_t)i);
        recipe how = {.planning = {.policy = trainrt_policy_name(i)}, .trainer = {.evaluates = 1}};
        trainrt_trainer *trainer = tightest_trainer(g, &how);
        reuses += assert_no_needless_copy(&trainer->training, how.planning.policy);
        reuses += assert_no_needless_copy(&trainer->evaluation, how.planning.policy);
        trainrt_trainer_destroy(trainer);
        trainrt_graph_destroy(g);
    }
    assert_true(reuses > 0);
}

static void assert_in_arena(const trainrt_trainer *trainer, const void *data, int64_t bytes)
{
    int64_t at = (intptr_t)data - (intptr_t)trainer->device->arena;
    assert_true(bytes == 0 || (at >= 0 && at + bytes <= trainer->tier_bytes[TIER_DEVICE]));
}

/* Returns the largest workspace. */
static int64_t assert_kernels_stay_in_arena(const trainrt_trainer *trainer, const trainer_program *program)
{
    const compiled_program *compiled = &program->compiled;
    int64_t largest_bytes = 0;
    for (int32_t i = 0; i < program->plan->task_count; i++) {
        if (program->plan->tasks[i].kind != TASK_RUN) {
            continue;
        }
        const op_call *call = &program->executor->resolved.list.tasks[i].call;
        for (int32_t input = 0; input < call->signature->input_count; input++) {
            assert_in_arena(trainer, call->inputs[input], type_bytes(&call->signature->inputs[input]));
        }
        for (int32_t output = 0; output < call->signature->output_count; output++) {
            assert_in_arena(trainer, call->outputs[output], type_bytes(&call->signature->outputs[output]));
        }
        int64_t bytes = compiled->kernels[compiled->kernel_of[program->plan->tasks[i].index]].workspace_bytes;
        assert_in_arena(trainer, call->workspace, bytes);
        largest_bytes = size_max(largest_bytes, bytes);
    }
    return largest_bytes;
}

/* The budget is the bytes of the largest op, so it leaves nothing for gaps, and a fraction of the logits. */
static void logits_and_workspaces_fit_a_budget_with_no_byte_to_spare(void **state)
{
    (void)state;
    enum { BATCH = 8, TOKENS = 64, WIDTH = 16, VOCABULARY = 1024 };
    trainrt_graph *g = new_graph();
    trainrt_value ids = input(g, TRAINRT_I32, SHAPE(BATCH, TOKENS));
    trainrt_value x = APPLY(g, "embedding", VALUES(ids, parameter(g, SHAPE(50, 3 * WIDTH), 1)), NO_SETTINGS);
    x = APPLY(g, "attention", VALUES(x), SETTINGS({"heads", 2}));
    trainrt_value head = parameter(g, SHAPE(VOCABULARY, WIDTH), 0.3);
    trainrt_graph_loss(g, APPLY(g, "linear_cross_entropy",
                                VALUES(x, head, input(g, TRAINRT_I32, SHAPE(BATCH, TOKENS))), NO_SETTINGS));
    for (const char *const *device_name = TEST_DEVICES; *device_name != NULL; device_name++) {
        recipe how = {.device = {.name = *device_name, .threads = 1},
                      .trainer = {.slice_limit_bytes = 128 * KIB}};
        trainrt_trainer *roomy = new_trainer(g, how);
        how.planning.budget_bytes = describe_trace(roomy).largest_op_bytes;
        assert_true(how.planning.budget_bytes < BATCH * TOKENS * VOCABULARY * 4 / 2);
        trainrt_trainer *tight = new_trainer(g, how);
        for (uint64_t i = 0; i <= PROFILED_STEPS; i++) {
            feed(roomy, i);
            feed(tight, i);
            assert_true(tight->tier_bytes[TIER_DEVICE] <= how.planning.budget_bytes);
            assert_true(assert_kernels_stay_in_arena(tight, &tight->training) > 0);
            assert_true(step(tight) == step(roomy));
            assert_tensors_agree(tight, roomy, 0);
        }
        trainrt_trainer_destroy(roomy);
        trainrt_trainer_destroy(tight);
    }
    trainrt_graph_destroy(g);
}

static void assert_obeys(const trainrt_trainer *trainer, const trainrt_plan_options *wanted)
{
    assert_true(trainer->tier_bytes[TIER_DEVICE] <= wanted->budget_bytes);
    const trainer_program *programs[] = {&trainer->training, &trainer->accumulation};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        const plan_cost *cost = &programs[i]->plan->cost;
        assert_kernels_stay_in_arena(trainer, programs[i]);
        assert_true(text_equal(wanted->policy, "swap") ? cost->replays == 0
                                                       : cost->copied_bytes[TASK_OUT] == 0);
    }
    assert_true(plan_is_constrained(trainer->training.plan));
}

/* The times are made up so that breaking the rule would pay well. */
static void a_budget_and_a_policy_are_refused_or_hold_for_every_later_plan(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        bool swaps = seed % 2 == 0;
        trainrt_graph *g = random_network(seed);
        recipe how = {.planning = {.policy = swaps ? "swap" : "recompute"}, .trainer = {.accumulates = 1}};
        trainrt_trainer *roomy = new_trainer(g, how);
        trainrt_trainer *tight = tightest_trainer(g, &how);
        for (int round = 0; round < 2; round++) {
            train_briefly(roomy);
            train_briefly(tight);
            assert_obeys(tight, &how.planning);
            assert_tensors_agree(tight, roomy, 0);
            replan_as_if(tight, swaps);
        }
        trainrt_trainer_destroy(roomy);
        trainrt_trainer_destroy(tight);
        how.planning.budget_bytes /= 2;
        assert_fails(try_trainer(g, how, &tight, &error), TRAINRT_DOES_NOT_FIT, "budget");
        trainrt_graph_destroy(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_already_on_the_host_is_not_copied_out_again),
        cmocka_unit_test(logits_and_workspaces_fit_a_budget_with_no_byte_to_spare),
        cmocka_unit_test(a_budget_and_a_policy_are_refused_or_hold_for_every_later_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
