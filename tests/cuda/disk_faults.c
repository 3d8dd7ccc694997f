/* The trainrt program on the emulated GPU, killed or failed while it uses its disk. */
#include <signal.h>

#include "tests/cuda/support.h"
#include "tests/faults/faulty_program.h"

#define TRAIN                                                                                                \
    "train --model mlp --set layers=4 --set width=32 --set image=4 --batch 2 --device cuda --effort low "    \
    "--budget 50% --host-budget 24KiB --disk-budget 1MiB --swap-dir swap --steps 3 --save-every 1 --out "    \
    "out "                                                                                                   \
    "--resume --json"

/* All that background threads read and write is the swap file. */
static void a_run_that_dies_on_its_disk_resumes_to_the_same_bits(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    assert_shell("mkdir swap");
    const fault_board *board = board_prepare((fault){.effect = FAULT_NONE});
    program sound = program_run_faulty(TRAIN);
    assert_status(&sound, 0);
    call_place read = {CALL_READ_AT, true, board->counts[CALL_READ_AT][1] * 3 / 4};
    call_place write = {CALL_WRITE_AT, true, board->counts[CALL_WRITE_AT][1] * 3 / 4};
    const struct {
        fault wanted;
        int status;
        const char *words;
    } cases[] = {{{FAULT_KILL, write, 0}, -SIGKILL, ""},
                 {{FAULT_ONCE, write, EIO}, 1, "cannot write the swap file in swap"},
                 {{FAULT_CORRUPTING, read, 0}, 1, "the swap file in swap is corrupt"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_shell("rm -rf out");
        board_prepare(cases[i].wanted);
        program run = program_run_faulty(TRAIN);
        assert_status(&run, cases[i].status);
        assert_contains(run.messages, cases[i].words);
        program_release(&run);
        assert_shell("test -z \"$(ls -A swap)\"");
        assert_true(survey_folder("out").newest_step > 0);
        run = program_run_well("%s", TRAIN);
        assert_string_equal(summary_text(&run, "state_hash"), summary_text(&sound, "state_hash"));
        program_release(&run);
    }
    program_release(&sound);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_that_dies_on_its_disk_resumes_to_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
