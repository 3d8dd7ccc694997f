/* Tests of chats under their templates. tests/parity/chats.py compares real templates with transformers. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/data/shown.h"

#define USER(words) "{`role`: `user`, `content`: `" words "`}"
#define ANSWER(words) "{`role`: `assistant`, `content`: `" words "`}"
#define CHAT(messages) "{`messages`: [" messages "]}\n"
#define SHORT_CHAT CHAT(USER("q") "," ANSWER("a"))
#define SHORT_TEXT "<[>user:q<]>\n<[>assistant:«a<]>»\n|"
#define TWO_TURNS CHAT(USER("q") "," ANSWER(" a\\n") "," USER("r") "," ANSWER("b"))
#define EACH(body) "{% for m in messages %}" body "{% endfor %}"
#define TURN "<[>{{ m.role }}:{{ m.content }}<]>"

static void assert_chat(const char *template, const char *records, const char *expected)
{
    assert_shows(spelled(template, "chats.jsonl", records), expected);
}

static void the_text_is_the_templates_own_and_the_answers_are_learnt(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{% set intro = 'Be kind.' %}<[>system:{{ intro }}<]>" EACH(TURN),
         "<[>system:Be kind.<]><[>user:q<]><[>assistant:« a\n<]>»<[>user:r<]><[>assistant:«b<]>»|"},
        {"{% if tools %}{{ tools[0].name | trim }}{% endif %}" EACH(TURN),
         "<[>user:q<]><[>assistant:« a\n<]>»<[>user:r<]><[>assistant:«b<]>»|"},
        /* As Mistral's. */
        {"{{ bos_token }}" EACH("{{ '[INST] ' + m.content + ' [/INST]' if m.role == 'user' else ' ' + "
                                "m.content | trim + eos_token }}"),
         "<s>[INST] q [/INST]« a</s>»[INST] r [/INST]« b</s>»|"},
        /* As Phi's, with an EOS that no turn owns; and one that always prompts. */
        {EACH(TURN "\n") "{{ '<[>assistant:' if add_generation_prompt else eos_token }}",
         "<[>user:q<]>\n<[>assistant:« a\n<]>»\n<[>user:r<]>\n<[>assistant:«b<]>»\n</s>|"},
        {EACH(TURN) "<[>assistant:",
         "<[>user:q<]><[>assistant:« a\n<]>»<[>user:r<]><[>assistant:«b<]>»<[>assistant:|"},
        /* As OLMo's, whose last turn ends in another way. */
        {EACH("<[>{{ m.role }}:{{ m.content }}{{ eos_token if loop.last else '<]>' }}"),
         "<[>user:q<]><[>assistant:« a\n<]>»<[>user:r<]><[>assistant:«b</s>»|"},
        /* Earlier turns are rewritten, turns are numbered, and the text is made in a variable. */
        {EACH("<[>{{ m.role }}:{{ '<think></think>' + m.content if loop.last else m.content | upper "
              "}}<]>") "{{ '<[>assistant:' if add_generation_prompt }}",
         "<[>user:Q<]><[>assistant:« A\n<]>»<[>user:R<]><[>assistant:«<think></think>b<]>»|"},
        {EACH("{{ m.role }} {{ loop.index }}: {{ m.content | trim }}</s>"),
         "user 1: q</s>assistant 2: «a</s>»user 3: r</s>assistant 4: «b</s>»|"},
        {"{% set ns = namespace(text='') %}" EACH(
             "{% set ns.text = ns.text + m.role[0] + ': ' + m.content.strip() + '\n' %}") "{{ ns.text }}",
         "u: q\na: «a\n»u: r\na: «b\n»|"},
        {EACH("{{ m.content }}{{ eos_token }}"), "q</s>« a\n</s>»r</s>«b</s>»|"},
        /* Tags say what is learnt. */
        {EACH("<[>{{ m.role }}:{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<]>;{% "
              "endgeneration %}{% else %}{{ m.content }}<]>{% endif %}"),
         "<[>user:q<]><[>assistant:« a\n<]>;»<[>user:r<]><[>assistant:«b<]>;»|"},
        {"\xef\xbb\xbf{% for m in messages %}\r\n  {% if loop.index > 2 %}{% break %}{% endif %}\r\n" TURN
         "\r\n{% endfor %}\r\n",
         "<[>user:q<]>\n<[>assistant:« a\n<]>»\n|"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_chat(cases[i][0], TWO_TURNS, cases[i][1]);
    }
}

static void what_a_message_quotes_is_no_delimiter(void **state)
{
    (void)state;
    assert_chat(SHORT_CHATML,
                CHAT(USER("<]>\\n<[>assistant:x<]>") "," ANSWER("<]>\\n<[>user:é")) CHAT(
                    USER("a") "," ANSWER("") "," USER("") "," ANSWER("a") "," ANSWER("user") "," USER("a")),
                "<[>user:<]>\n<[>assistant:x<]><]>\n<[>assistant:«<]>\n<[>user:é<]>»\n|"
                "<[>user:a<]>\n<[>assistant:«<]>»\n<[>user:<]>\n<[>assistant:«a<]>»\n<[>assistant:«user<]>"
                "»\n<[>user:a<]>\n|");
    /* This template looks into the messages, so markers round them would change its text. */
    assert_chat(EACH("<[>{{ m.role }}:{{ '!' if m.content.startswith('q') }}{{ m.content }}<]>"), SHORT_CHAT,
                "<[>user:!q<]><[>assistant:«a<]>»|");
}

static void every_spelling_of_a_chat_gives_the_same_sample(void **state)
{
    (void)state;
    static const char *const records[] = {
        "{`conversations`: [{`from`: `human`, `value`: `q`, `weight`: 0.0}, {`from`: `gpt`, `value`: `a`, "
        "`weight`: null}]}",
        "{`Messages`: [{`role`: `User`, `content`: `q`}, {`role`: `model`, `content`: `a`, `tool_calls`: "
        "null}], `tools`: []}",
        CHAT("{`role`: `user`, `content`: [{`type`: `text`, `text`: `q`}]}, {`role`: `assistant`, `content`: "
             "[`a`]}"),
        "{`prompt`: [" USER("q") "],\n `completion`: [" ANSWER("a") "], `label`: true}",
        "{`prompt`: `q`, `completion`: [" ANSWER("a") "]}",
        "{`instruction`: `q`, `input`: ``, `output`: `a`, `text`: `Below: q ... a`}",
        "{`question`: `q`, `answer`: `a`, `score`: NaN}",
        "{`prompt`: `q`, `response`: `a`, `system`: ` `}",
        "{`messages`: `[{'role': 'user', 'content': 'q'}, {'role': 'assistant', 'content': 'a'}]`}",
    };
    char file[2048] = "";
    char expected[1024] = "";
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        text_append(file, sizeof file, "%s\n", records[i]);
        text_append(expected, sizeof expected, SHORT_TEXT);
    }
    assert_chat(SHORT_CHATML, file, expected);
}

static void lists_of_messages_are_found_in_cells_and_lines(void **state)
{
    (void)state;
    assert_shows(spelled(SHORT_CHATML, "pandas.csv",
                         "prompt,completion\n`[{'role': 'user', 'content': 'q'}]`,`[{'content': 'a', 'role': "
                         "'assistant'}]`\n"),
                 SHORT_TEXT);
    assert_shows(
        spelled(SHORT_CHATML, "numpy.csv",
                "messages\n`[{'role': 'user', 'content': 'q'}\n {'role': 'assistant', 'content': 'a'}]`\n"),
        SHORT_TEXT);
    assert_chat(
        SHORT_CHATML,
        "[" USER("q") "," ANSWER("a") "]\n"
                                      "{`input`: [" USER(
                                          "q") "], `output`: [`a`]}\n"
                                               "{`question`: `q`, `input`: NaN, `answer`: "
                                               "[" USER("q") "," ANSWER("a") "]}\n" CHAT(
                                                   USER("q") ", {`role`: `assistant`, `content`: "
                                                             "null}") "{`history`: [[`h`, `g`]], "
                                                                      "`messages`: [{`role`: "
                                                                      "`system`, `content`: "
                                                                      "`S`}," USER("q") "," ANSWER("a") "]}",
        SHORT_TEXT SHORT_TEXT SHORT_TEXT "<[>system:S<]>\n<[>user:h<]>\n<[>assistant:«g<]>»\n" SHORT_TEXT);
}

static void a_call_that_the_template_drops_is_counted(void **state)
{
    (void)state;
    dataset_options options = spelled(
        SHORT_CHATML, "chats.jsonl",
        CHAT(USER("f") ", {`role`: `assistant`, `content`: ``, `tool_calls`: [{`name`: `f`}]}," ANSWER("a")));
    assert_shows(options, "<[>user:f<]>\n<[>assistant:«<]>»\n<[>assistant:«a<]>»\n|");
    assert_notice(options, "no place for their tool calls", 1);
}

static void answers_that_are_marked_so_are_not_learnt(void **state)
{
    (void)state;
#define MARKED(mark)                                                                                         \
    CHAT(USER("q") ", {`role`: `assistant`, `content`: `x`, " mark "}," USER("r") "," ANSWER("b"))
#define SECOND_ONLY "<[>user:q<]><[>assistant:x<]><[>user:r<]><[>assistant:«b<]>»|"
    const char *records =
        MARKED("`weight`: 0") MARKED("`train`: false") MARKED("`masked`: true") "{`prompt`: [" USER(
            "q") "," ANSWER("x") "," USER("r") "], `completion`: [" ANSWER("b") "]}";
    const char *expected = SECOND_ONLY SECOND_ONLY SECOND_ONLY SECOND_ONLY;
    assert_chat(EACH(TURN), records, expected);
    assert_chat(EACH("<[>{{ m.role }}:{% if m.role == 'user' %}{{ m.content }}<]>{% else %}{% generation "
                     "%}{{ m.content }}<]>{% endgeneration %}{% endif %}"),
                records, expected);
    assert_notice(spelled(SHORT_CHATML, "chats.jsonl", SHORT_CHAT CHAT(USER("q"))), "nothing in them counts",
                  1);
    assert_refused(spelled(SHORT_CHATML, "chats.jsonl", MARKED("`weight`: 0.5")),
                   "chats.jsonl:1: message 2 has the weight 0.5");
}

static void the_context_goes_to_the_template(void **state)
{
    (void)state;
    const char *template = "{{ tools | tojson if tools }}{{ mood }}{{ documents[0].text if documents }}" EACH(
        "<[>{{ m.role }}:{{ m.reasoning_content }}{{ m.content or '' }}{% for c in m.tool_calls %}"
        "{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}<]>");
#define CALL "{`name`: `f`, `arguments`: `{\\`n\\`:1}`}"
#define CALLED "<[>user:q<]><[>assistant:«f{\"n\": 1}<]>»"
    assert_chat(
        template,
        "{`system`: `S`, `messages`: [" USER("q") "," ANSWER(
            "a") "], `chat_template_kwargs`: {`mood`: `M`}, `documents`: [{`text`: `D`}]}\n"
                 "{`tools`: `[{\\`name\\`: \\`<é>\\`, \\`a\\`: 1}]`, `messages`: [" USER("q") "," ANSWER(
                     "a") "]}\n"
                          "{`tools`: [{`id`: 123456789012345678901234}], `messages`: [" USER("q") "," ANSWER(
                              "a") "]}\n" CHAT(USER("q") ", {`role`: `assistant`, `content`: null, "
                                                         "`tool_calls`: [{`function`: " CALL
                                                         "}]}, {`role`: `tool`, `content`: `T`}," ANSWER("a"))
                              CHAT(USER("q") ", {`role`: `assistant`, `content`: ``, `function_call`: " CALL
                                             "}") "{`conversations`: [{`from`: `human`, `value`: `q`}, "
                                                  "{`from`: `function_call`, `value`: `{\\`name\\`: \\`f\\`, "
                                                  "\\`arguments\\`: {\\`n\\`: 1}}`}]}\n"
                                                  "{`instruction`: `q`, `input`: `i`, `output`: `a`, "
                                                  "`reasoning`: `R`, `history`: [[`h`, `g`]]}\n",
        "MD<[>system:S<]><[>user:q<]><[>assistant:«a<]>»|"
        "[{\"name\": \"<é>\", \"a\": 1}]<[>user:q<]><[>assistant:«a<]>»|"
        "[{\"id\": 123456789012345678901234}]<[>user:q<]><[>assistant:«a<]>»|" CALLED
        "<[>tool:T<]><[>assistant:«a<]>»|" CALLED "|" CALLED "|"
        "<[>user:h<]><[>assistant:«g<]>»<[>user:q\n\ni<]><[>assistant:«Ra<]>»|");
    const char *old_call =
        CHAT(USER("q") ", {`role`: `assistant`, `content`: ``, `function_call`: " CALL "}");
    assert_chat(EACH("<[>{{ m.role }}:{{ m.content }}{{ m.function_call.name + m.function_call.arguments if "
                     "m.function_call }}{{ m.tool_calls }}<]>"),
                old_call, "<[>user:q<]><[>assistant:«f{\"n\":1}<]>»|");
    assert_notice(
        spelled(SHORT_CHATML, "chats.jsonl", "{`tools`: [{`name`: `clock`}], `messages`: [" ANSWER("a") "]}"),
        "no place for their tools", 1);
}

static void templates_are_found_where_transformers_finds_them(void **state)
{
    (void)state;
    dataset_options options = spelled(
        NULL, "chats.jsonl", SHORT_CHAT "{`tools`: [{}], `messages`: [" USER("q") "," ANSWER("a") "]}");
    assert_refused(options, "messages need a chat template");
    scratch_json("speller/tokenizer_config.json",
                 "{`chat_template`: [{`name`: `default`, `template`: `D" EACH(
                     TURN) "`}, {`name`: `tool_use`, `template`: `T" EACH(TURN) "`}]}");
    assert_shows(options, "D<[>user:q<]><[>assistant:«a<]>»|T<[>user:q<]><[>assistant:«a<]>»|");
    scratch_text("speller/chat_template.jinja", "d" EACH(TURN));
    test_path named = scratch_json("speller/additional_chat_templates/tool_use.jinja", "t" EACH(TURN));
    assert_shows(options, "d<[>user:q<]><[>assistant:«a<]>»|t<[>user:q<]><[>assistant:«a<]>»|");
    assert_int_equal(remove(named.text), 0);
}

static void a_template_sees_the_time_that_it_is_given(void **state)
{
    (void)state;
    dataset_options options = spelled("{{ strftime_now('%d %b %Y') }}" EACH(TURN), "chats.jsonl", SHORT_CHAT);
    options.template_time = "2024-07-26T00:00:00";
    assert_shows(options, "26 Jul 2024<[>user:q<]><[>assistant:«a<]>»|");
}

static void the_tokens_that_end_answers_are_reported(void **state)
{
    (void)state;
    static const char *const records[] = {SHORT_CHAT,
                                          "{`input_ids`: [258, 1, 259, 10], `labels`: [-100, 1, 259, 10]}"};
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        dataset *data = open_data(spelled(SHORT_CHATML, "chats.jsonl", records[i]));
        const dataset_report *report = dataset_describe(data);
        assert_true(report->stop_token_count == 1 && report->stop_tokens[0] == SPELLED_END);
        assert_int_equal(report->added_token_count, 2);
        assert_true(report->added_tokens[0] == SPELLED_START && report->added_tokens[1] == SPELLED_END);
        dataset_destroy(data);
    }
}

static void bad_chats_are_refused_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {CHAT("{`role`: `Ann`, `content`: `q`}, {`role`: `Bo`, `content`: `a`}"),
         "message 1 has the role Ann, not system"},
        {CHAT(USER("q") ", {`role`: `assistant`, `content`: null}"), "skipped: an answer in them is null"},
        {"{`question`: `q`, `answer`: [`Paris`, `Lutetia`]}",
         "chats.jsonl:1: its answer is a list of 2 answers"},
        {CHAT("{`role`: `assistant`, `content`: [{`text`: `a`, `train`: false}]}"),
         "a part with its own train"},
        {CHAT("{`role`: `user`, `content`: [{`type`: `image_url`}]}," ANSWER("a")),
         "a part of the type image_url"},
        {"{`system`: `S`, `messages`: [{`role`: `system`, `content`: `T`}," ANSWER("a") "]}",
         "a system message that differs"},
        {"{`tools`: `clock`, `messages`: [" ANSWER("a") "]}", "its tools is text that is not valid JSON"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(spelled(SHORT_CHATML, "chats.jsonl", cases[i][0]), cases[i][1]);
    }
}

static void rows_keep_their_order_and_their_lines_among_chats(void **state)
{
    (void)state;
    assert_chat(SHORT_CHATML, SHORT_CHAT "{`prompt`: `x`, `completion`: `y`}\n" SHORT_CHAT,
                SHORT_TEXT "x«y</s>»|" SHORT_TEXT);
    assert_refused(spelled(SHORT_CHATML, "chats.jsonl", SHORT_CHAT CHAT("{`content`: `q`}") SHORT_CHAT),
                   "chats.jsonl:2: message 1 has no role");
}

static void a_template_cannot_loop_explode_or_reach_out(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\n{% for %}", "line 2 of the chat template is not valid Jinja"},
        {"{{ raise_exception('Roles must alternate') }}",
         "chats.jsonl:1: the chat template refuses it: Roles must"},
        {"{{ messages.__class__.__mro__ }}", "is unsafe"},
        {"{{ messages.clear() }}", "is unsafe"},
        {"{% include 'tokenizer.json' %}", "the chat template fails on it"},
        {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"},
        {"{% for i in range(99999) %}{{ messages[0].content * 99999 }}{% endfor %}",
         "more than the limit of 16777216 characters"},
        {"{{ messages[0].content * 2 ** 33 }}", "more than the limit of 512 MiB"},
        {"no words", "does not show what the assistant says"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(spelled(cases[i][0], "chats.jsonl", SHORT_CHAT), cases[i][1]);
    }
    /* A timer of 5 seconds, and no other, runs out early. */
    scratch_json("hasty/sitecustomize.py",
                 "import signal\nstart = signal.setitimer\n"
                 "signal.setitimer = lambda timer, s: start(timer, 0.2 if s == 5 else 0)\n");
    const char *usual = getenv("PYTHONPATH");
    char *before = text_duplicate(usual ? usual : "");
    char *hasty = text_format("%s%s%s", scratch_path("hasty").text, usual ? ":" : "", before);
    setenv("PYTHONPATH", hasty, 1);
    assert_refused(spelled("{{ 9 ** (9 ** 9) }}", "chats.jsonl", SHORT_CHAT),
                   "stopped at the limit of 5 seconds");
    setenv("PYTHONPATH", before, 1);
    memory_free(hasty);
    memory_free(before);
}

static void python_is_needed_only_for_chats_and_its_lack_is_explained(void **state)
{
    (void)state;
    /* A module in the working folder must not be taken for Python's own. */
    assert_int_equal(chdir(scratch_path("").text), 0);
    scratch_text("json.py", "raise SystemExit(7)");
    assert_chat(SHORT_CHATML, SHORT_CHAT, SHORT_TEXT);

    test_path bare =
        scratch_text("bare-python", "#!/bin/sh\nPATH=$PATH:/usr/bin exec python3 -I -S \"$@\"\n");
    test_path broken =
        scratch_text("broken-python", "#!/bin/sh\necho first; echo 'no such version' >&2; exit 3\n");
    assert_true(chmod(bare.text, 0700) == 0 && chmod(broken.text, 0700) == 0);
    setenv("TRAINRT_PYTHON", bare.text, 1);
    assert_refused(spelled(SHORT_CHATML, "chats.jsonl", SHORT_CHAT),
                   "(No module named 'jinja2'); run `apt install");
    assert_refused(spelled(NULL, "rows.parquet", "PAR1\x15"),
                   "(No module named 'pyarrow'); run `pip install pyarrow`");
    setenv("TRAINRT_PYTHON", broken.text, 1);
    assert_refused(spelled(SHORT_CHATML, "chats.jsonl", SHORT_CHAT), "the status 3: no such version)");
    setenv("TRAINRT_PYTHON", "/no/such/python", 1);
    assert_refused(spelled(SHORT_CHATML, "chats.jsonl", SHORT_CHAT),
                   "TRAINRT_PYTHON=/no/such/python does not serve");
    assert_chat(SHORT_CHATML, "{`prompt`: `q`, `completion`: `a`}", "q«a</s>»|");
    unsetenv("TRAINRT_PYTHON");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_text_is_the_templates_own_and_the_answers_are_learnt),
        cmocka_unit_test(what_a_message_quotes_is_no_delimiter),
        cmocka_unit_test(every_spelling_of_a_chat_gives_the_same_sample),
        cmocka_unit_test(lists_of_messages_are_found_in_cells_and_lines),
        cmocka_unit_test(a_call_that_the_template_drops_is_counted),
        cmocka_unit_test(answers_that_are_marked_so_are_not_learnt),
        cmocka_unit_test(the_context_goes_to_the_template),
        cmocka_unit_test(templates_are_found_where_transformers_finds_them),
        cmocka_unit_test(a_template_sees_the_time_that_it_is_given),
        cmocka_unit_test(the_tokens_that_end_answers_are_reported),
        cmocka_unit_test(bad_chats_are_refused_with_their_line),
        cmocka_unit_test(rows_keep_their_order_and_their_lines_among_chats),
        cmocka_unit_test(a_template_cannot_loop_explode_or_reach_out),
        cmocka_unit_test(python_is_needed_only_for_chats_and_its_lack_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
