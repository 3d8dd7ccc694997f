/* What can befall a long run, each with the message and exit status that a user must get. */
#include <string.h>

#include "base/text.h"
#include "tests/faults/faulty_program.h"

/* Its data is synthetic, so all that background threads read and write is the swap file. */
#define JOB                                                                                                  \
    "--model mlp --set layers=2 --set width=64 --set image=8 --batch 4 --device cpu --threads 1 --effort "   \
    "low "                                                                                                   \
    "--budget 50% --policy swap --swap-dir swap --steps 4 "
#define TRAIN "train " JOB "--save-every 2 --out out --resume --json "

static char right_hash[TRAINRT_HASH_TEXT_BYTES];
static folder_survey right_folder;
static int64_t swap_reads;
static int64_t swap_writes;

static program run_with(fault wanted, const char *arguments)
{
    const fault_board *board = board_prepare(wanted);
    program run = program_run_faulty(arguments);
    require(wanted.effect == FAULT_NONE || board->strikes > 0, "the fault never struck");
    return run;
}

static int run_without_faults(void **state)
{
    (void)state;
    assert_shell("mkdir swap");
    const fault_board *board = board_prepare((fault){.effect = FAULT_NONE});
    program run = program_run_faulty(TRAIN);
    swap_reads = board->counts[CALL_READ_AT][1];
    swap_writes = board->counts[CALL_WRITE_AT][1];
    assert_status(&run, 0);
    text_append(right_hash, sizeof right_hash, "%s", summary_text(&run, "state_hash"));
    right_folder = survey_folder("out");
    program_release(&run);
    return 0;
}

static void assert_ends_well(program run)
{
    assert_status(&run, 0);
    assert_string_equal(summary_text(&run, "state_hash"), right_hash);
    assert_true(survey_folder("out").contents == right_folder.contents);
    program_release(&run);
}

/* Of a new run, which leaves the checkpoint of `saved_step`, or none if that is 0. */
static void assert_mishap(fault wanted, const char *arguments, int status, const char *words,
                          int64_t saved_step)
{
    assert_shell("rm -rf out");
    program run = run_with(wanted, arguments);
    assert_status(&run, status);
    assert_contains(run.messages, words);
    assert_true(saved_step == 0 || strstr(run.messages, "the last good checkpoint"));
    program_release(&run);
    assert_string_equal(survey_folder("out").stray, "");
    assert_int_equal(survey_folder("out").newest_step, saved_step);
    assert_shell("test -z \"$(ls -A swap)\"");
    assert_ends_well(program_run("%s", TRAIN));
}

static void a_disk_that_is_full_at_the_start_is_found_before_any_step(void **state)
{
    (void)state;
    assert_mishap((fault){FAULT_LASTING, .place = {CALL_WRITE_AT, .ordinal = 1}}, TRAIN, 1,
                  "--out: cannot write in out: No space left", 0);
    assert_mishap((fault){FAULT_LASTING, .place = {CALL_RESIZE, .ordinal = 1}}, TRAIN, 1,
                  "No space left on device; free some space or choose another swap folder", 0);
}

static program run_with_room(double free_bytes, const char *arguments)
{
    board_prepare((fault){.effect = FAULT_NONE})->free_disk_bytes = (int64_t)free_bytes;
    return program_run_faulty(arguments);
}

static void assert_refused_for_room(double free_bytes, const char *arguments)
{
    program run = run_with_room(free_bytes, arguments);
    assert_status(&run, 1);
    assert_contains(run.messages, "out has room for only");
    assert_int_equal(event_count(&run, "step"), 0);
    assert_shell("test ! -e out");
    program_release(&run);
}

/* With AdamW a checkpoint is three times the model. */
static void a_disk_without_room_for_a_checkpoint_and_the_export_is_refused(void **state)
{
    (void)state;
    const char *saving_once = "train " JOB "--host-budget 1GiB --out out --json";
    program planned = program_run_well("plan %s", JOB);
    double model_bytes = 4 * summary_number(&planned, "parameters");
    assert_shell("rm -rf out");
    assert_refused_for_room(2 * model_bytes, saving_once);
    assert_refused_for_room(3.9 * model_bytes, saving_once);
    assert_refused_for_room(5.9 * model_bytes, TRAIN "--host-budget 1GiB");
    program once = run_with_room(5 * model_bytes, saving_once);
    assert_contains(once.messages, "saves only as it ends");
    assert_ends_well(once);

    /* The older of two checkpoints gives way to the next, and that one to the export. */
    assert_shell("rm -rf out");
    assert_exits(0, "2/2", "%s", TRAIN "--steps 2 --save-every 1");
    assert_ends_well(run_with_room(model_bytes, TRAIN "--host-budget 1GiB"));
    assert_shell("test $(ls out/checkpoints/*.ckpt | wc -l) = 1");
    program_release(&planned);
}

static void a_disk_that_fills_while_saving_keeps_the_checkpoint_before(void **state)
{
    (void)state;
    assert_mishap((fault){FAULT_LASTING, .place = {CALL_RENAME, .ordinal = 2}}, TRAIN, 1,
                  "cannot write out/checkpoints/step-0000000004.ckpt: No space left", 2);
}

/* The disk works again at once, so only the trainer's refusal keeps half-updated state from being saved. */
static void a_step_that_fails_to_swap_is_not_saved(void **state)
{
    (void)state;
    assert_mishap((fault){FAULT_ONCE, {CALL_READ_AT, true, swap_reads - 1}, EIO}, TRAIN, 1,
                  "cannot read the swap file in swap: Input/output error", 2);
    assert_mishap((fault){FAULT_ONCE, {CALL_WRITE_AT, true, swap_writes - 1}, EIO}, TRAIN, 1,
                  "cannot write the swap file in swap: Input/output error", 2);
}

static void a_folder_that_cannot_be_written_is_bad_usage(void **state)
{
    (void)state;
    assert_mishap((fault){FAULT_LASTING, {CALL_MAKE_FOLDER, .ordinal = 1}, EROFS}, TRAIN, 2,
                  "--out: cannot write in out: Read-only file system", 0);
    assert_mishap((fault){FAULT_LASTING, {CALL_CREATE, .ordinal = 1}, EACCES}, TRAIN, 2,
                  "--out: cannot write in out/checkpoints: Permission denied", 0);
    assert_mishap((fault){FAULT_LASTING, {CALL_CREATE, .ordinal = 1}, EACCES}, "train " JOB, 2,
                  "--swap-dir: cannot make a file in swap: Permission denied", 0);
}

static void a_closed_or_full_standard_output_ends_the_run_and_saves_it(void **state)
{
    (void)state;
    assert_mishap((fault){.effect = FAULT_NONE}, TRAIN ">&-", 1, "cannot write to standard output", 1);
    assert_mishap((fault){.effect = FAULT_NONE}, TRAIN ">/dev/full", 1, "standard output: No space left", 1);
}

static void short_and_interrupted_transfers_change_nothing(void **state)
{
    (void)state;
    assert_shell("rm -rf out");
    assert_ends_well(run_with((fault){.effect = FAULT_HALTING}, TRAIN));
    assert_shell("rm out/checkpoints/step-0000000004.ckpt out/model.safetensors");
    assert_ends_well(run_with((fault){.effect = FAULT_HALTING}, TRAIN));
}

static void a_checkpoint_that_cannot_be_read_is_kept_and_the_one_before_is_named(void **state)
{
    (void)state;
    assert_shell("rm -rf out");
    assert_ends_well(program_run("%s", TRAIN));
    /* The reads before this one are of its header and note. */
    program run = run_with((fault){FAULT_ONCE, {CALL_READ_AT, .ordinal = 10}, EIO}, TRAIN);
    assert_status(&run, 1);
    assert_contains(run.messages, "cannot read out/checkpoints/step-0000000004.ckpt");
    assert_contains(run.messages, "remove it, and the run goes on from step-0000000002.ckpt");
    assert_int_equal(survey_folder("out").newest_step, 4);
    program_release(&run);
}

static void a_swap_file_that_changes_bytes_stops_the_run(void **state)
{
    (void)state;
    assert_mishap((fault){FAULT_CORRUPTING, .place = {CALL_READ_AT, true, swap_reads - 1}}, TRAIN, 1,
                  "the swap file in swap is corrupt", 2);
}

static void verify_finds_memory_that_changes_bytes(void **state)
{
    (void)state;
    program run =
        run_with((fault){FAULT_CORRUPTING, .place = {CALL_WRITE_AT, true, 1}}, "verify " JOB "--json");
    assert_status(&run, 1);
    assert_contains(run.messages, "the runs differ");
    assert_contains(run.messages, "the loss is");
    assert_true(json_is_false(json_object_get(event_at(&run, "summary", 0), "identical")));
    assert_string_not_equal(summary_text(&run, "state_hash"), right_hash);
    assert_string_equal(summary_text(&run, "reference_state_hash"), right_hash);
    program_release(&run);

    /* The first run's last write is of state that no later loss depends on. */
    const fault_board *board = board_prepare((fault){.effect = FAULT_NONE});
    run = program_run_faulty("verify " JOB "--steps 1");
    call_place last_write = {CALL_WRITE_AT, true, board->counts[CALL_WRITE_AT][1]};
    program_release(&run);
    run = run_with((fault){FAULT_CORRUPTING, .place = last_write}, "verify " JOB "--steps 1");
    assert_status(&run, 1);
    assert_contains(run.messages, "they end in the states");
    assert_null(strstr(run.output, "identical"));
    program_release(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_that_is_full_at_the_start_is_found_before_any_step),
        cmocka_unit_test(a_disk_without_room_for_a_checkpoint_and_the_export_is_refused),
        cmocka_unit_test(a_disk_that_fills_while_saving_keeps_the_checkpoint_before),
        cmocka_unit_test(a_step_that_fails_to_swap_is_not_saved),
        cmocka_unit_test(a_folder_that_cannot_be_written_is_bad_usage),
        cmocka_unit_test(a_closed_or_full_standard_output_ends_the_run_and_saves_it),
        cmocka_unit_test(short_and_interrupted_transfers_change_nothing),
        cmocka_unit_test(a_checkpoint_that_cannot_be_read_is_kept_and_the_one_before_is_named),
        cmocka_unit_test(a_swap_file_that_changes_bytes_stops_the_run),
        cmocka_unit_test(verify_finds_memory_that_changes_bytes),
    };
    return cmocka_run_group_tests(tests, run_without_faults, NULL);
}
