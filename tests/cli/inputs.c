/* Tests that no command writes over what it reads, by whatever path it reaches that. */
#include "tests/cli/program.h"
#include "tests/data/files.h"

#define SMALL " --device ref --batch 2 --steps 1 "
#define TUNE "train --data in/rows.jsonl" SMALL
#define SNAPSHOT "in/hub/models--a--b/snapshots/01"
#define SURVEY "find in -printf '%%p %%y\\n' -type f -exec cksum {} + | sort"

static int write_inputs(void **state)
{
    (void)state;
    assert_shell(
        "mkdir -p in/corpus/more in/elsewhere in/hub/models--a--b/blobs in/hub/models--a--b/refs " SNAPSHOT);
    write_uneven_rows("in/rows.jsonl", 1);
    write_tokenizer("in/words", (tokenizer_sample){0});
    assert_exits(0, "1/1", TUNE TINY_GPT " --set layers=1 --out in/base");
    assert_exits(0, "1/1", TUNE "--model in/base --lora 2 --out in/adapter");
    assert_shell(
        "cd in && rm -r */checkpoints */metrics.jsonl && cp rows.jsonl corpus/train.jsonl && "
        "cp rows.jsonl second.jsonl && ln -s base link && cp -al base hard && mkdir soft && "
        "ln -s ../base/config.json ../base/model.safetensors soft && ln -s ../elsewhere corpus/away && "
        "ln -s .. corpus/more/loop && cp rows.jsonl outside.jsonl && "
        "ln -s ../../outside.jsonl corpus/more/linked.jsonl && ln rows.jsonl hard.json && "
        "ln -s rows.jsonl soft.json");
    assert_shell(
        "cd " SNAPSHOT " && echo 01 >../../refs/main && for name in config.json model.safetensors; do "
        "cp ../../../../base/$name ../../blobs/blob-$name && ln -s ../../blobs/blob-$name $name; done");
    assert_int_equal(setenv("HF_HUB_CACHE", scratch_path("in/hub").text, 1), 0);
    assert_exits(0, "1/1", TUNE "--model a/b --lora 2 --out in/hub-adapter");
    assert_exits(0, "", "plan " TINY_MLP " --device ref --save-trace in/trace.json --save-plan in/plan.json");
    assert_shell(SURVEY " >before");
    return 0;
}

static void assert_all_refused(const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert_exits(2, cases[i][1], "%s", cases[i][0]);
    }
    assert_shell(SURVEY " | diff before -");
}

static void a_run_never_replaces_its_model(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {TUNE "--overwrite --model in/adapter --out in/base", "which --model reads"},
        {TUNE "--overwrite --model in/adapter --out in/link/", "which --model reads"},
        {TUNE "--overwrite --model in/adapter --out in/new/../base", "which --model reads"},
        {TUNE "--overwrite --model in/soft --out in/base", "which --model reads"},
        {TUNE "--overwrite --model in/hard --out in/base", "which --model reads"},
        {TUNE "--overwrite --model a/b --out " SNAPSHOT, "which --model reads"},
        {TUNE "--overwrite --model in/hub-adapter --out " SNAPSHOT, "which --model reads"},
        {TUNE "--overwrite --model in/adapter --base in/hard --out in/hard", "which --base reads"},
        {TUNE "--overwrite --model in/base --tokenizer in/words --out in/words", "which --tokenizer reads"},
        {TUNE "--model in/base --out in/new/../words", "holds other work"}};
    assert_all_refused(cases, COUNT_OF(cases));
}

static void a_run_never_lies_inside_its_data(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {TUNE "--model in/base --data in/corpus --out in/corpus/run", "is inside in/corpus"},
        {TUNE "--model in/base --data in/corpus --out in/corpus/.a/b --resume", "is inside in/corpus"},
        {TUNE "--model in/base --data in/corpus --out in/new/../corpus/run", "is inside in/corpus"},
        {TUNE "--model in/base --data in/corpus --out in/elsewhere/run", "is inside in/corpus/away"},
        {TUNE "--model in/base --validation in/corpus --out in/corpus/more/run", "where --validation would"}};
    assert_all_refused(cases, COUNT_OF(cases));
}

static void a_saved_file_is_never_an_input(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {TUNE "--model in/base --data in/second.jsonl --save-ops in/second.jsonl", "which --data reads"},
        {TUNE "--model in/base --save-plan in/hard.json", "which --data reads"},
        {TUNE "--model in/base --report in/soft.json", "which --data reads"},
        {TUNE "--model in/base --data in/corpus --save-plan in/corpus/train.jsonl", "which --data reads"},
        {TUNE "--model in/base --data in/corpus --save-plan in/outside.jsonl", "which --data reads"},
        {TUNE "--model in/base --data in/corpus --save-ops in/corpus/ops.csv", "where --data would read it"},
        {TUNE "--model in/base --save-trace in/base/config.json", "which --model reads"},
        {TUNE "--model in/base --save-trace in/base/tokenizer.json", "where --model would read it"},
        {TUNE "--model in/adapter --save-tensors in/link/model.safetensors", "which --model reads"},
        {TUNE "--model a/b --save-timeline in/hub/models--a--b/blobs/blob-config.json",
         "which --model reads"},
        {TUNE "--model in/base --tokenizer in/words --report in/words/tokenizer.json", "--tokenizer reads"},
        {TUNE "--model in/base --out run --save-plan run/config.json", "belongs to the run in run"},
        {TUNE "--model in/base --out run --report run/checkpoints/a.html", "belongs to the run in run"},
        {TUNE "--model in/base --save-plan a.json --save-trace in/../a.json", "which --save-trace names too"},
        {"plan --trace in/trace.json --save-trace in/trace.json", "which --trace reads"},
        {"plan --trace in/trace.json --plan in/plan.json --save-plan in/plan.json", "which --plan reads"},
        {"sweep --model mlp,in/adapter --machine h100 --csv in/base/config.json", "which --model reads"},
        {"sweep --model mlp --machine h100,in/plan.json --csv in/plan.json", "which --machine reads"}};
    assert_all_refused(cases, COUNT_OF(cases));
    assert_shell("test ! -e run && test ! -e trainrt-runs");
}

static void what_harms_no_input_may_lie_beside_one(void **state)
{
    (void)state;
    assert_shell("cp -r in/base model && mkdir data && cp in/rows.jsonl data/train.jsonl");
    for (int round = 0; round < 2; round++) {
        assert_exits(0, "1/1",
                     "train" SMALL "--model model --data data --out model/tuned --overwrite "
                     "--save-plan model/plan.json --save-ops model/tuned/ops.csv --report data/report.html "
                     "--compare none");
    }
    assert_shell("cmp in/base/model.safetensors model/model.safetensors");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_never_replaces_its_model),
        cmocka_unit_test(a_run_never_lies_inside_its_data),
        cmocka_unit_test(a_saved_file_is_never_an_input),
        cmocka_unit_test(what_harms_no_input_may_lie_beside_one),
    };
    return cmocka_run_group_tests(tests, write_inputs, NULL);
}
