/* Samples that share a batch must not see each other, nor the padding that fills their rows. */
#include <math.h>

#include "base/text.h"
#include "tests/cli/program.h"

static const char *const records[] = {
    "{\"input_ids\": [1, 2, 3]}\n",
    "{\"input_ids\": [9, 8, 7, 6, 5]}\n",
    "{\"input_ids\": [4, 4, 2, 9], \"labels\": [-100, -100, 2, 9]}\n",
};

static double summed_loss(const char *text, const char *flags, double *targets)
{
    scratch_text("part.jsonl", text);
    program run = program_run_well("eval --model base --device ref --data part.jsonl %s", flags);
    *targets += summary_number(&run, "targets");
    double sum = summary_number(&run, "loss") * summary_number(&run, "targets");
    program_release(&run);
    return sum;
}

/* All three would fit in one row of 16. A few large steps make the model depend on what it attends to. */
static void a_samples_loss_is_the_same_in_any_company(void **state)
{
    (void)state;
    write_uneven_rows("rows.jsonl", 1);
    assert_exits(0, "3/3",
                 "train " TINY_GPT " --device ref --data rows.jsonl --steps 3 --lr 0.05 --out base");
    char all[256] = "";
    double alone = 0;
    double targets_alone = 0;
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        alone += summed_loss(records[i], "--batch 1 --seq 5", &targets_alone);
        text_append(all, sizeof all, "%s", records[i]);
    }
    double targets_together = 0;
    double together = summed_loss(all, "--batch 4 --seq 16", &targets_together);
    assert_true(targets_alone == 8 && targets_together == 8);
    require(fabs(together / alone - 1) < 1e-6, "the loss is %.9g together and %.9g alone", together, alone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_samples_loss_is_the_same_in_any_company)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
