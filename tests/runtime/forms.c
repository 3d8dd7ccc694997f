/* Forces a form on a trainer through a saved plan. */
#include "tests/runtime/forms.h"

#include <string.h>

#include "runtime/trainer/grouping.h"

static const trainrt_setting CLIPPED[] = {{"lr", 0.01}, {"clip", 0.5}};

recipe update_recipe(int64_t micro_batches, bool clips)
{
    return (recipe){.trainer = {.micro_batches = micro_batches,
                                .optimizer_settings = CLIPPED,
                                .optimizer_setting_count = clips ? 2 : 1,
                                .warmup_steps = UPDATES, /* each update has a rate of its own */
                                .evaluates = 1,
                                .slice_limit_bytes = 2048}};
}

trainrt_trainer_report describe_trainer(const trainrt_trainer *trainer)
{
    trainrt_trainer_report report = {.size = sizeof report};
    assert_ok(trainrt_trainer_describe(trainer, &report, &error));
    return report;
}

trainrt_trainer *trainer_in_form(const trainrt_graph *g, recipe how, update_form form, double share)
{
    trainrt_trainer *plain = new_trainer(g, how);
    int64_t least = plain->needs.largest_op_bytes + 8 * plain->device->facts.alignment;
    int64_t budget = least + (int64_t)(share * (double)plain->needs.unconstrained_bytes);
    program_options options = grouping_options(plain->program, form, budget);
    compiled_program program = {0};
    assert_ok(program_compile(g, &options, plain->device, &program, &error));
    planner_request request = plain->planning.request;
    request.budget_bytes[TIER_DEVICE] = budget;
    trainrt_plan *plan;
    assert_ok(planner_run(program.trace, &request, &plan, &error));
    test_path path = scratch_path("form.json");
    assert_ok(trainrt_plan_save(plan, path.text, &error));
    plan_destroy(plan);
    program_release(&program);
    trainrt_trainer_destroy(plain);

    how.trainer.plan_path = path.text;
    trainrt_trainer *trainer = new_trainer(g, how);
    assert_int_equal(describe_trainer(trainer).group_size, form.group_size);
    assert_int_equal(describe_trainer(trainer).updates_late, form.is_late);
    return trainer;
}

double take_update(trainrt_trainer *trainer, int64_t micro_batches)
{
    for (int64_t i = 0; i < micro_batches; i++) {
        if (i != 1) {
            feed(trainer, (uint64_t)(100 * trainer->steps + i));
        }
        if (i + 1 < micro_batches) {
            assert_ok(trainrt_trainer_accumulate(trainer, 0.03 * (double)(i + 1), &error));
        }
    }
    return step(trainer);
}

/* Some updates follow each other at once, and after others the state is used. */
static history train(trainrt_trainer *trainer, int64_t micro_batches)
{
    history result = {0};
    for (int i = 0; i < UPDATES; i++) {
        result.losses[i] = take_update(trainer, micro_batches);
        assert_ok(trainrt_trainer_read(trainer, "loss", 0, &result.last_losses[i], sizeof(float), &error));
        if (i == 2) {
            assert_ok(trainrt_trainer_evaluate(trainer, &error));
            assert_ok(trainrt_trainer_state_hash(trainer, result.hashes[0], &error));
            assert_ok(
                trainrt_trainer_read(trainer, "loss", 0, &result.evaluated_loss, sizeof(float), &error));
        }
    }
    assert_ok(trainrt_trainer_state_hash(trainer, result.hashes[1], &error));
    return result;
}

void assert_same_history(trainrt_trainer *trainer, int64_t micro_batches, const history *expected)
{
    history got = train(trainer, micro_batches);
    bool equal = got.evaluated_loss == expected->evaluated_loss &&
                 memcmp(got.hashes, expected->hashes, sizeof got.hashes) == 0;
    for (int i = 0; i < UPDATES; i++) {
        equal =
            equal && got.losses[i] == expected->losses[i] && got.last_losses[i] == expected->last_losses[i];
    }
    require(equal, "other bits on %s with %d micro-batches in groups of %d, %s", trainer->device->facts.name,
            (int)micro_batches, (int)describe_trainer(trainer).group_size,
            describe_trainer(trainer).updates_late ? "late" : "prompt");
    trainrt_trainer_destroy(trainer);
}

history plain_history(const trainrt_graph *g, recipe how)
{
    int64_t micro_batches = how.trainer.micro_batches;
    how.trainer.accumulates = micro_batches > 1;
    how.trainer.micro_batches = 0;
    how.planning = (trainrt_plan_options){0};
    trainrt_trainer *trainer = new_trainer(g, how);
    history result = train(trainer, micro_batches);
    trainrt_trainer_destroy(trainer);
    return result;
}

void check_every_form(const trainrt_graph *g, recipe how, double share)
{
    int64_t micro_batches = how.trainer.micro_batches;
    int clips = how.trainer.optimizer_setting_count == 2;
    history expected = plain_history(g, how);
    for (int64_t size = 1; size <= micro_batches; size++) {
        for (int is_late = 0; micro_batches % size == 0 && is_late <= clips; is_late++) {
            update_form form = {.group_size = size, .is_late = is_late};
            assert_same_history(trainer_in_form(g, how, form, share), micro_batches, &expected);
        }
    }
}
