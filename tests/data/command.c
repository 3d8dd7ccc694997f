/* Tests of `trainrt data`, and of chats through the whole command. */
#include "tests/cli/program.h"
#include "tests/data/shown.h"

#define MODEL                                                                                                \
    "--model gpt2 --set layers=1 --set width=16 --set heads=2 --set vocab=260 --set context=64 --tokenizer " \
    "speller"
#define CHAT(question, answer)                                                                               \
    "{`messages`: [{`role`: `user`, `content`: `" question "`}, {`role`: `assistant`, `content`: `" answer   \
    "`}]}\n"

static void samples_are_shown_with_what_is_learnt(void **state)
{
    (void)state;
    spelled(SHORT_CHATML, "chats.jsonl",
            CHAT("\\u001b[2J\\nsample 9", "é") CHAT("q", "a") CHAT("q", "abc") "{`messages`: null}");
    program run = program_run("data " MODEL " --data chats.jsonl --samples 1");
    assert_status(&run, 0);
    assert_string_equal(run.output,
                        "data     chats.jsonl: 3 rows of up to 36 tokens\n"
                        "         1 sample was skipped: their messages are null (chats.jsonl:4)\n"
                        "\n"
                        "sample 1: 36 tokens, of which the 3 in ⟦ ⟧ are learnt\n"
                        "  | <[>user:\\x1b[2J\n"
                        "  | sample 9<]>\n"
                        "  | <[>assistant:⟦é<]>⟧\n"
                        "\n"
                        "lengths  from 23 to 36 tokens; half have at most 25, and nine tenths at most 36\n"
                        "tokens   84 in the training samples, of which 9 (11%) are learnt\n");
    program_release(&run);
    assert_exits(2, "--data is needed", "data " MODEL);
}

static void json_has_the_ids_and_the_labels_that_eval_counts(void **state)
{
    (void)state;
    spelled(NULL, "a.csv", "q,a\nx,y\n");
    scratch_json("b.jsonl", "{`q`: `uv`, `a`: `w`}");
    const char *flags = MODEL " --data a.csv --data b.jsonl --prompt-column q --completion-column a";
    program run = program_run_well("data %s", flags);
    json_t *expected = json_pack("{ss s[iii] s[iii] ss}", "event", "sample", "input_ids", 'x', 'y',
                                 SPELLED_EOS, "labels", -100, 'y', SPELLED_EOS, "text", "xy</s>");
    assert_true(json_equal(event_at(&run, "sample", 0), expected));
    assert_int_equal(event_count(&run, "sample"), 2);
    assert_true(summary_number(&run, "longest_tokens") == 4 && summary_number(&run, "targets") == 4);
    program test = program_run_well("eval %s --device ref", flags);
    assert_true(summary_number(&test, "targets") == 4);
    json_decref(expected);
    program_release(&run);
    program_release(&test);
}

static void an_export_stops_at_the_token_that_it_was_taught(void **state)
{
    (void)state;
    spelled(SHORT_CHATML, "chats.jsonl", CHAT("q", "a"));
    program run = program_run_well("train " MODEL " --data chats.jsonl --device ref --out tuned");
    json_t *config = json_load_file(scratch_path("tuned/generation_config.json").text, 0, NULL);
    const json_t *ends = json_object_get(config, "eos_token_id");
    bool stops = json_integer_value(ends) == SPELLED_END;
    for (size_t i = 0; i < json_array_size(ends); i++) {
        stops |= json_integer_value(json_array_get(ends, i)) == SPELLED_END;
    }
    assert_true(stops);
    json_decref(config);
    program_release(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_are_shown_with_what_is_learnt),
        cmocka_unit_test(json_has_the_ids_and_the_labels_that_eval_counts),
        cmocka_unit_test(an_export_stops_at_the_token_that_it_was_taught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
