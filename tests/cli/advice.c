/* The options that a refusal for lack of memory names. Each is then given, and the job must run. */
#include <string.h>

#include "tests/cli/program.h"

#define SMALL_LLAMA                                                                                          \
    "--model llama-1b --set layers=8 --set width=64 --set heads=2 --set kv_heads=2 --set inner=128 "         \
    "--set vocab=128 --set context=8 "
#define ONE_STEP "--data synthetic --device ref --batch 1 --seq 4 --steps 1 --effort low "
#define SPILLING "--budget 256KiB --host-budget 128KiB --disk-budget "
#define MOMENTS "--optimizer adamw-8bit"
#define BF16 "--state-dtype bf16"
#define LORA "--lora 16"

static const char *const lead_in = "; the job fits these budgets with ";
static const char *const separator = ", or with ";

static int write_base_model(void **state)
{
    (void)state;
    assert_exits(0, "1/1", "train " SMALL_LLAMA ONE_STEP "--out base --save-dtype bf16");
    return 0;
}

/* `expected` is the whole list, or "" for none. */
static void expect_advice(const char *command, const char *expected)
{
    program refused = program_run("%s", command);
    assert_status(&refused, 3);
    char *advice = strstr(refused.messages, lead_in);
    advice = advice != NULL ? advice + strlen(lead_in) : strchr(refused.messages, '\0');
    advice[strcspn(advice, "\n")] = '\0';
    assert_string_equal(advice, expected);
    while (*advice != '\0') {
        char *end = strstr(advice, separator);
        int length = end != NULL ? (int)(end - advice) : (int)strlen(advice);
        program run = program_run_well("%s %.*s", command, length, advice);
        program_release(&run);
        advice += (size_t)length + (end != NULL ? strlen(separator) : 0);
    }
    program_release(&refused);
}

static void the_less_room_the_more_is_given_up(void **state)
{
    (void)state;
    expect_advice("train --model base " ONE_STEP SPILLING "3MiB",
                  MOMENTS ", or with " BF16 ", or with " LORA);
    expect_advice("train --model base " ONE_STEP SPILLING "1600KiB", MOMENTS " " BF16 ", or with " LORA);
    expect_advice("train --model base " ONE_STEP SPILLING "800KiB", MOMENTS " " BF16 " " LORA);
    expect_advice("train --model base " ONE_STEP SPILLING "100KiB", "");
}

static void a_base_that_must_stay_on_the_device_is_quantised(void **state)
{
    (void)state;
    expect_advice("train --model base " ONE_STEP "--lora 1 --policy recompute --budget 560KiB",
                  "--quantize nf4");
}

static void only_options_that_suit_the_job_are_named(void **state)
{
    (void)state;
    expect_advice("train " SMALL_LLAMA ONE_STEP SPILLING "1600KiB", MOMENTS " " BF16);
    expect_advice("train --model base --optimizer sgd " ONE_STEP SPILLING "1600KiB", BF16 ", or with " LORA);
    expect_advice("train --model base " BF16 " " ONE_STEP SPILLING "1200KiB", MOMENTS ", or with " LORA);
    expect_advice("train " SMALL_LLAMA ONE_STEP "--out base --resume " SPILLING "3MiB", "");
    expect_advice("plan --model base/config.json " ONE_STEP SPILLING "1600KiB",
                  MOMENTS " " BF16 ", or with " LORA);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_less_room_the_more_is_given_up),
        cmocka_unit_test(a_base_that_must_stay_on_the_device_is_quantised),
        cmocka_unit_test(only_options_that_suit_the_job_are_named),
    };
    return cmocka_run_group_tests(tests, write_base_model, NULL);
}
