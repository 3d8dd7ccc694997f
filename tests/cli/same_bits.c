/* Tests that the budget never changes the result. Every model family is trained on each device, from no
 * budget down to the smallest. */
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "tests/cli/program.h"

#define CLASSIFIER " --set classes=10 --set image="
#define MLP "--model mlp --set layers=3 --set width=64 --batch 64" CLASSIFIER "8"
#define VGG16 "--model vgg16 --set width=1 --batch 4" CLASSIFIER "20"
#define RESNET20 "--model resnet20 --set width=4 --set blocks=1 --batch 6" CLASSIFIER "12"
#define RESNET18 "--model resnet18 --set width=2 --set blocks=1 --batch 4" CLASSIFIER "36"
#define RESNET50 "--model resnet50 --set width=1 --set blocks=1 --batch 4" CLASSIFIER "36"
#define GPT2                                                                                                 \
    "--model gpt2 --set layers=2 --set width=16 --set heads=2 --set vocab=131 --set context=24 --batch 3"

#define ON_REF " --device ref"
#define ON_CPU " --device cpu --threads 2"
#define WHOLE " --slice-limit none"
#define SLICED " --slice-limit 8KiB"
#define CLIPPED " --clip 0.5"
#define SGD " --optimizer sgd --lr 0.05"

/* Two steps are profiled, so the third runs under the second plan. */
static const char common_flags[] = "--set dropout=0.2 --steps 3 --seed 5 --effort low";

static void assert_stays_within(const program *run, const char *policy, int64_t budget_bytes)
{
    assert_true(summary_number(run, "budget_bytes") == (double)budget_bytes);
    assert_true(summary_number(run, "device_peak_bytes") <= summary_number(run, "arena_bytes"));
    assert_true(summary_number(run, "arena_bytes") <= (double)budget_bytes);
    if (text_equal(policy, "swap")) {
        assert_true(summary_number(run, "replays") == 0);
    }
    if (text_equal(policy, "recompute")) {
        assert_true(summary_number(run, "out_bytes") == 0);
    }
}

static void assert_same_within(const program *reference, const char *job, const char *policy,
                               int64_t budget_bytes)
{
    program run = program_run_well("train %s --policy %s --budget %" PRId64, job, policy, budget_bytes);
    assert_same_bits(reference, &run);
    assert_stays_within(&run, policy, budget_bytes);
    program_release(&run);
}

/* The budget that the refusal of a smaller one names. */
static int64_t working_budget(const char *job, const char *policy, int64_t refused_bytes)
{
    program run = program_run("train %s --policy %s --budget %" PRId64 " --json", job, policy, refused_bytes);
    assert_status(&run, 3);
    assert_int_equal(event_count(&run, "step"), 0);
    int64_t bytes = (int64_t)number_in(event_at(&run, "does_not_fit", 0), "working_budget_bytes");
    size_text in_words = size_format(bytes);
    assert_contains(run.messages, in_words.text);
    program_release(&run);
    return bytes;
}

static void assert_same_under_all_budgets(const char *job)
{
    program reference = program_run_well("train %s --budget none", job);
    int64_t need_bytes = (int64_t)summary_number(&reference, "unconstrained_bytes");
    int64_t smallest_bytes = working_budget(job, "auto", 1);
    assert_in_range(smallest_bytes, 1, need_bytes - 1);
    assert_int_equal(working_budget(job, "auto", smallest_bytes - 1), smallest_bytes);

    assert_same_within(&reference, job, "auto", smallest_bytes);
    assert_same_within(&reference, job, "auto", smallest_bytes + (need_bytes - smallest_bytes) * 2 / 3);
    assert_same_within(&reference, job, "swap", smallest_bytes + (need_bytes - smallest_bytes) / 4);
    assert_same_within(&reference, job, "recompute", working_budget(job, "recompute", smallest_bytes));
    program_release(&reference);
}

static void same_bits(void **state)
{
    char job[512];
    snprintf(job, sizeof job, "%s %s", (const char *)*state, common_flags);
    if (strstr(job, ON_CPU) && !HAS_CPU_DEVICE) {
        skip();
    }
    assert_same_under_all_budgets(job);
}

static void a_refusal_names_the_op_and_a_budget_that_can_be_typed_in(void **state)
{
    (void)state;
    const char *job = "train " TINY_GPT " --device ref --steps 1";
    program refused = program_run("%s --budget 1KiB", job);
    assert_status(&refused, 3);
    assert_contains(refused.messages, "wte.weight");
    const char *words = strstr(refused.messages, "smallest budget that works is ");
    char number[16];
    char unit[4];
    require(words && sscanf(words, "smallest budget that works is %15s %3s", number, unit) == 2, "%s",
            refused.messages);
    assert_exits(0, "1/1", "%s --budget %s%s", job, number, unit);
    program_release(&refused);
}

#define SAME_BITS(flags)                                                                                     \
    {                                                                                                        \
#flags, same_bits, NULL, NULL, flags                                                                 \
    }

int main(void)
{
    /* Each run plans twice, which takes most of its time. So the rows share the combinations out. */
    const struct CMUnitTest tests[] = {
        SAME_BITS(MLP ON_REF WHOLE CLIPPED),
        SAME_BITS(MLP ON_CPU SLICED SGD),
        SAME_BITS(VGG16 ON_REF SLICED SGD CLIPPED),
        SAME_BITS(VGG16 ON_CPU WHOLE SGD),
        SAME_BITS(RESNET20 ON_REF WHOLE),
        SAME_BITS(RESNET20 ON_CPU SLICED CLIPPED),
        SAME_BITS(RESNET18 ON_CPU WHOLE SGD),
        SAME_BITS(RESNET50 ON_REF SLICED SGD),
        SAME_BITS(RESNET50 ON_CPU WHOLE SGD),
        SAME_BITS(GPT2 ON_REF WHOLE),
        SAME_BITS(GPT2 ON_CPU SLICED CLIPPED),
        cmocka_unit_test(a_refusal_names_the_op_and_a_budget_that_can_be_typed_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
