/* A user who is refused types the budgets that the message names. That must work at the first try, whatever
 * the policy, the other budget, and the programs beside the step. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "tests/runtime/support.h"

enum { CASES = 60 };

typedef struct {
    int64_t exact_bytes;
    int64_t rounded_bytes;
} named_size;

/* Reads the "1.5 MiB (1572864 bytes)" that ends just before `end`. */
static named_size size_before(const char *message, const char *end)
{
    const char *bracket = memrchr(message, '(', (size_t)(end - message));
    require(bracket != NULL, "no size is named in: %s", message);
    const char *start = bracket - 1;
    for (int spaces = 0; spaces < 2;) {
        spaces += *--start == ' ';
    }
    char rounded[32];
    snprintf(rounded, sizeof rounded, "%.*s", (int)(bracket - start - 2), start + 1);
    named_size found = {.exact_bytes = strtoll(bracket + 1, NULL, 10)};
    assert_ok(size_parse(rounded, &found.rounded_bytes, &error));
    return found;
}

static void assert_works(const trainrt_graph *g, recipe how, int64_t budget_bytes, int64_t host_budget_bytes,
                         const char *refusal)
{
    how.planning.budget_bytes = budget_bytes;
    how.planning.host_budget_bytes = host_budget_bytes;
    trainrt_trainer *trainer;
    trainrt_error error;
    require(try_trainer(g, how, &trainer, &error) == TRAINRT_OK &&
                trainrt_trainer_start(trainer, &error) == TRAINRT_OK,
            "policy %s said \"%s\", and then \"%s\"", how.planning.policy, refusal, error.message);
    assert_true(trainer->tier_bytes[TIER_DEVICE] <= budget_bytes &&
                trainer->tier_bytes[TIER_HOST] <= host_budget_bytes);
    trainrt_trainer_destroy(trainer);
}

typedef struct {
    int device, device_for_the_host, host, both;
} refusal_counts;

static void follow_refusal(const trainrt_graph *g, recipe how, const trainrt_error *refusal,
                           refusal_counts *counts)
{
    const char *message = refusal->message;
    named_size budget = {how.planning.budget_bytes, how.planning.budget_bytes};
    named_size host = {how.planning.host_budget_bytes, how.planning.host_budget_bytes};
    const char *on_device = strstr(message, ") on the device");
    const char *on_host = strstr(message, ") on the host");
    if (on_host == NULL) {
        budget = size_before(message, strchr(message, '\0'));
        assert_int_equal(refusal->working_budget_bytes, budget.exact_bytes);
        *(test_contains(message, "on the host, a budget") ? &counts->device_for_the_host : &counts->device) +=
            1;
    } else {
        budget = on_device != NULL ? size_before(message, on_device) : budget;
        host = size_before(message, on_host);
        assert_int_equal(refusal->working_budget_bytes, 0);
        *(on_device != NULL ? &counts->both : &counts->host) += 1;
    }
    assert_works(g, how, budget.exact_bytes, host.exact_bytes, message);
    if (budget.rounded_bytes != budget.exact_bytes || host.rounded_bytes != host.exact_bytes) {
        assert_works(g, how, budget.rounded_bytes, host.rounded_bytes, message);
    }
    if (test_contains(message, "the smallest budget")) {
        trainrt_trainer *trainer;
        how.planning.budget_bytes = budget.exact_bytes - 1;
        assert_int_equal(try_trainer(g, how, &trainer, NULL), TRAINRT_DOES_NOT_FIT);
    }
}

/* Either budget is anything from a byte to the step's need, and the host's may be unlimited. */
static recipe random_recipe(const trainrt_graph *g, random_stream *random)
{
    static const char *const policies[] = {"auto",     "swap", "recompute", "on-demand",
                                           "vdnn-all", "chen", "dtr"};
    recipe how = {.trainer = {.accumulates = (int32_t)random_below(random, 2),
                              .evaluates = (int32_t)random_below(random, 2)}};
    trainrt_trainer *unlimited = new_trainer(g, how);
    trainrt_trace_report needs = describe_trace(unlimited);
    trainrt_trainer_destroy(unlimited);
    how.planning.policy = policies[random_below(random, COUNT_OF(policies))];
    int64_t most_bytes = random_below(random, 2) ? needs.largest_op_bytes : needs.unconstrained_bytes;
    how.planning.budget_bytes = 1 + random_below(random, most_bytes);
    const int64_t host_budgets[] = {TRAINRT_UNLIMITED, 1, 1 + random_below(random, needs.unconstrained_bytes),
                                    1 + random_below(random, needs.unconstrained_bytes / 2)};
    how.planning.host_budget_bytes = host_budgets[random_below(random, COUNT_OF(host_budgets))];
    return how;
}

static void every_named_budget_works(void **state)
{
    (void)state;
    refusal_counts counts = {0};
    for (uint64_t seed = 0; seed < CASES; seed++) {
        random_stream random = random_start(seed);
        trainrt_graph *g = random_network(seed);
        recipe how = random_recipe(g, &random);
        trainrt_trainer *trainer = NULL;
        trainrt_error refusal;
        trainrt_status status = try_trainer(g, how, &trainer, &refusal);
        if (status != TRAINRT_OK) {
            require(status == TRAINRT_DOES_NOT_FIT, "seed %" PRIu64 ": %s", seed, refusal.message);
            follow_refusal(g, how, &refusal, &counts);
        }
        trainrt_trainer_destroy(trainer);
        trainrt_graph_destroy(g);
    }
    print_message("refused: %d budgets, %d for want of a host, %d host budgets, and %d pairs\n",
                  counts.device, counts.device_for_the_host, counts.host, counts.both);
    assert_true(counts.device > 0 && counts.device_for_the_host > 0 && counts.host > 0 && counts.both > 0);
}

static void a_device_that_is_too_full_names_a_budget_that_suits_the_policy(void **state)
{
    (void)state;
    trainrt_graph *g = random_network(1);
    recipe how = {.planning = {.policy = "recompute", .budget_bytes = TRAINRT_UNLIMITED}};
    trainrt_trainer *trainer = new_trainer(g, how);
    trainer->device->facts.tiers[TIER_DEVICE].free_bytes = trainer->tier_bytes[TIER_DEVICE] - 1;
    trainer->device->facts.headroom_bytes = 0;
    trainrt_error refusal;
    assert_int_equal(trainrt_trainer_start(trainer, &refusal), TRAINRT_DOES_NOT_FIT);
    assert_in_range(refusal.working_budget_bytes, 1, trainer->tier_bytes[TIER_DEVICE] - 1);
    assert_works(g, how, refusal.working_budget_bytes, TRAINRT_UNLIMITED, refusal.message);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_named_budget_works),
        cmocka_unit_test(a_device_that_is_too_full_names_a_budget_that_suits_the_policy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
