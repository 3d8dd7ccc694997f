/* Tests that every stored dtype gives the same bits under every budget and tier and across a kill, and that a
 * model which is read in place is neither copied nor allowed to change. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "base/dtype.h"
#include "base/size.h"
#include "tests/cli/program.h"

/* Its attention weights are just large enough for 8-bit moments, and the slices cut its other weights. */
#define LLAMA "--model llama-1b --set layers=1 --set heads=2 --set vocab=256 --set context=16 "
#define ON_ROWS " --data rows.jsonl --batch 1 --seq 8 --effort low "
#define ON_REF " --device ref"
#define ON_CPU " --device cpu --threads 2"
#define SLICED " --slice-limit 16KiB"
#define ENDLESS " --steps 2000000000 --disk-writes none --save-every 1 --json "

/* Every tensor of the folder "bf16" has 16 bits, so its header keeps its size. */
static void write_f16_copy(void)
{
    static char file[256 * KIB];
    assert_shell("mkdir f16 && sed s/bfloat16/float16/ bf16/config.json >f16/config.json && "
                 "LC_ALL=C sed 's/\"BF16\"/ \"F16\"/g' bf16/model.safetensors >renamed");
    FILE *stream = fopen(scratch_path("renamed").text, "rbe");
    assert_non_null(stream);
    size_t bytes = fread(file, 1, sizeof file, stream);
    fclose(stream);
    assert_in_range(bytes, KIB, sizeof file - 1);
    uint64_t header_bytes;
    memcpy(&header_bytes, file, sizeof header_bytes);
    for (size_t at = sizeof header_bytes + header_bytes; at < bytes; at += sizeof(uint16_t)) {
        float value;
        dtype_of(TRAINRT_BF16)->to_f32(file + at, &value, 1);
        dtype_of(TRAINRT_F16)->from_f32(&value, file + at, 1);
    }
    scratch_file("f16/model.safetensors", file, bytes);
}

static int write_models(void **state)
{
    (void)state;
    const char *job = "train " LLAMA ON_ROWS ON_REF " --steps 1 --optimizer sgd";
    write_uneven_rows("rows.jsonl", 1);
    assert_exits(0, "1/1", "%s --set width=64 --set inner=96 --save-dtype bf16 --out bf16", job);
    write_f16_copy();
    assert_exits(0, "1/1", "%s --set width=256 --set inner=1024 --save-dtype bf16 --out large", job);
    return 0;
}

static void await_steps(const program *run, int count)
{
    char line[4096];
    while (count > 0) {
        require(fgets(line, sizeof line, run->stream), "%s ended early", run->arguments);
        count -= strstr(line, "\"step\",") != NULL && strstr(line, "\"lr\"") != NULL;
    }
}

/* What the refusal of these limits names. */
static double working_budget(const char *job, const char *limits, const char *key)
{
    program run = program_run("train %s %s --out none --json", job, limits);
    assert_status(&run, 3);
    double bytes = number_in(event_at(&run, "does_not_fit", 0), key);
    program_release(&run);
    return bytes;
}

/* Returns the steps that it took. At least two of them are saved. */
static int run_and_kill(const char *job, const char *limits)
{
    const int awaited = 3;
    program run = program_start("train %s %s" ENDLESS "--out killed --overwrite", job, limits);
    await_steps(&run, awaited);
    kill(run.process, SIGKILL);
    program_wait(&run);
    assert_status(&run, -SIGKILL);
    int steps = awaited + (int)event_count(&run, "step");
    program_release(&run);
    return steps;
}

static void same_bits(void **state)
{
    const char *job = *state;
    bool has_three_tiers = strstr(job, ON_REF) != NULL;
    if (!has_three_tiers && !HAS_CPU_DEVICE) {
        skip();
    }
    enum { ROOMY, SMALLEST, SPILLING, LIMIT_COUNT };
    char limits[LIMIT_COUNT][96] = {"--budget none", "", "--budget 70% --policy swap"};
    double smallest_bytes = working_budget(job, "--budget 1", "working_budget_bytes");
    snprintf(limits[SMALLEST], sizeof limits[0], "--budget %.0f", smallest_bytes);
    if (has_three_tiers) {
        snprintf(limits[SPILLING], sizeof limits[0], "--budget %.0f --host-budget 48KiB", smallest_bytes);
    }
    int steps = run_and_kill(job, limits[SPILLING]) + 1;
    program resumed = program_run_well("train %s --steps %d --out killed --resume --budget 85%%", job, steps);
    assert_in_range(event_count(&resumed, "step"), 1, 2);
    program whole =
        program_run_well("train %s --steps %d --out whole --overwrite %s", job, steps, limits[ROOMY]);
    assert_string_equal(summary_text(&resumed, "state_hash"), summary_text(&whole, "state_hash"));
    assert_shell("cmp whole/*model.safetensors killed/*model.safetensors");
    for (int i = SMALLEST; i < LIMIT_COUNT; i++) {
        program run = program_run_well("train %s --steps %d --out none %s", job, steps, limits[i]);
        assert_same_bits(&whole, &run);
        assert_true(summary_number(&run, "in_bytes") > 0);
        assert_true(i != SPILLING || !has_three_tiers || summary_number(&run, "read_bytes") > 0);
        program_release(&run);
    }
    program_release(&resumed);
    program_release(&whole);
}

#define LARGE_LORA "train --model large --lora 1" ON_ROWS

/* The limit on the size of files holds for the swap file, the checkpoints and the export alike. */
static void a_lora_run_writes_none_of_its_base(void **state)
{
    (void)state;
    static const char *const devices[] = {ON_REF " --host-budget 640KiB --disk-budget 256KiB", ON_CPU};
    assert_shell("test $(stat -c %%s large/model.safetensors) -gt 2000000");
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    for (int i = 0; i < 1 + HAS_CPU_DEVICE; i++) {
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){400 * KIB, usual.rlim_max}), 0);
        program run = program_start(
            LARGE_LORA "%s --slice-limit 128KiB --budget 640KiB --steps 3 --out adapter --overwrite --json",
            devices[i]);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        program_wait(&run);
        assert_status(&run, 0);
        assert_true(summary_number(&run, "in_bytes") > 1e6);
        /* The weights and their two moments, and a header. */
        assert_shell("cd adapter && test $(stat -c %%s checkpoints/*.ckpt) -lt "
                     "$((3 * $(stat -c %%s adapter_model.safetensors) + 4096))");
        program_release(&run);
    }
}

#define CHANGE_ONE_BYTE "printf x | dd of=copy/model.safetensors conv=notrunc bs=1 seek=1000001 status=none"

static void a_model_that_changes_ends_its_run_and_is_refused_at_the_resume(void **state)
{
    (void)state;
    static const char *const budgets[] = {"none", "30%"};
    const char *job = LARGE_LORA ON_REF " --slice-limit 128KiB --model copy --out changed";
    for (size_t i = 0; i < COUNT_OF(budgets); i++) {
        assert_shell("rm -rf copy && cp -r large copy");
        program run = program_start("%s --budget %s" ENDLESS "--overwrite", job, budgets[i]);
        await_steps(&run, 2);
        assert_shell(CHANGE_ONE_BYTE);
        program_wait(&run);
        assert_status(&run, 1);
        assert_contains(run.messages, "copy/model.safetensors changed during the run");
        int steps = 3 + (int)event_count(&run, "step");
        assert_exits(2, "trained on another base", "%s --steps %d --resume", job, steps);
        assert_exits(0, "resume", "%s --steps %d --resume --model large", job, steps);
        program_release(&run);
    }
}

static void a_merge_is_not_narrowed_by_narrow_state(void **state)
{
    (void)state;
    assert_exits(
        0, "1/1",
        "train --model bf16 --lora 2 --state-dtype bf16 --merge-lora --steps 1 --out merged" ON_ROWS ON_REF);
    assert_shell("grep -aq 'q_proj.weight\": *{\"dtype\": *\"F32' merged/model.safetensors");
}

static void an_export_does_not_go_on_without_a_folder_that_has_moved(void **state)
{
    (void)state;
    const char *job = "train --lora 2 --out orphan" ON_ROWS ON_REF;
    assert_shell("cp -r bf16 moving");
    /* Its events are not read, so it cannot end before the folder has moved. */
    program run = program_start("%s --model moving --steps 1500 --json", job);
    await_steps(&run, 1);
    assert_shell("mv moving moved");
    program_wait(&run);
    assert_status(&run, 1);
    assert_contains(run.messages, "moving is no longer there");
    assert_exits(0, "resume", "%s --model moved --steps 1500 --resume", job);
    assert_shell("test -f orphan/adapter_model.safetensors");
    program_release(&run);
}

#define SAME_BITS(flags)                                                                                     \
    {                                                                                                        \
#flags, same_bits, NULL, NULL, flags ON_ROWS                                                         \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAME_BITS("--model bf16 --lora 2" ON_REF SLICED),
        SAME_BITS("--model bf16 --lora 2 --accumulate 2 --clip 0.1" ON_CPU),
        SAME_BITS("--model f16 --lora 2 --dtype bf16" ON_REF),
        SAME_BITS("--model f16 --lora 2" ON_CPU SLICED),
        SAME_BITS("--model bf16 --lora 2 --quantize nf4" ON_REF SLICED),
        SAME_BITS("--model f16 --lora 2 --quantize nf4" ON_CPU SLICED),
        SAME_BITS("--model bf16 --state-dtype bf16 --accumulate 2 --clip 0.1" ON_REF SLICED),
        SAME_BITS("--model bf16 --state-dtype bf16 --freeze '*.mlp'" ON_CPU),
        SAME_BITS("--model bf16 --optimizer adamw-8bit --clip 0.1" ON_REF SLICED),
        SAME_BITS("--model bf16 --optimizer adamw-8bit --state-dtype bf16 --accumulate 3" ON_CPU SLICED),
        cmocka_unit_test(a_merge_is_not_narrowed_by_narrow_state),
        cmocka_unit_test(an_export_does_not_go_on_without_a_folder_that_has_moved),
        cmocka_unit_test(a_lora_run_writes_none_of_its_base),
        cmocka_unit_test(a_model_that_changes_ends_its_run_and_is_refused_at_the_resume),
    };
    return cmocka_run_group_tests(tests, write_models, NULL);
}
