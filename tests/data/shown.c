/* Writes a tokenizer that spells text byte by byte, and spells samples back. */
#include "tests/data/shown.h"

#include <stdio.h>

#include "base/text.h"

#define LONGEST_SAMPLE 1000

static const char *const specials[] = {"<s>", "</s>", "<[>", "<]>"};

dataset_options write_speller(const char *template, const char *name)
{
    char json[8192] = "{`added_tokens`: [";
    for (int i = 0; i < (int)COUNT_OF(specials); i++) {
        text_append(json, sizeof json, "%s{`id`: %d, `content`: `%s`, `special`: true}", i ? ", " : "",
                    SPELLED_BOS + i, specials[i]);
    }
    text_append(json, sizeof json,
                "], `decoder`: {`type`: `ByteFallback`}, `model`: {`type`: `BPE`, `byte_fallback`: true, "
                "`merges`: [], `vocab`: {");
    for (int byte = 0; byte < SPELLED_BOS; byte++) {
        text_append(json, sizeof json, "%s`<0x%02X>`: %d", byte ? ", " : "", byte, byte);
    }
    text_append(json, sizeof json, "}}}");
    scratch_json("speller/tokenizer.json", json);
    scratch_json("speller/tokenizer_config.json", "{`bos_token`: `<s>`, `eos_token`: `</s>`}");
    remove(scratch_path("speller/chat_template.jinja").text);
    if (template) {
        scratch_text("speller/chat_template.jinja", template);
    }
    static test_path folder;
    static test_path path;
    folder = scratch_path("speller");
    path = scratch_path(name);
    return (dataset_options){.path = path.text,
                             .layout = {.kind = DATA_TOKENS, .vocabulary = SPELLED_TOKEN_COUNT},
                             .longest_sequence = LONGEST_SAMPLE,
                             .tokenizer_folder = folder.text};
}

dataset_options spelled(const char *template, const char *name, const char *content)
{
    scratch_json(name, content);
    return write_speller(template, name);
}

void assert_shows(dataset_options options, const char *expected)
{
    char text[4096] = "";
    dataset *data = open_data(options);
    for (int64_t index = 0; index < dataset_describe(data)->samples[DATA_TRAINING]; index++) {
        int32_t tokens[LONGEST_SAMPLE + 1];
        int32_t labels[LONGEST_SAMPLE + 1];
        int64_t count;
        assert_ok(dataset_read_tokens(data, DATA_TRAINING, index, tokens, labels, &count, &error));
        bool was_learnt = false;
        for (int64_t i = 0; i < count; i++) {
            bool is_learnt = labels[i] != DATA_NO_TARGET;
            assert_true(!is_learnt || labels[i] == tokens[i]);
            const char byte[] = {(char)tokens[i], '\0'};
            text_append(text, sizeof text, "%s%s",
                        is_learnt == was_learnt ? ""
                        : is_learnt             ? "«"
                                                : "»",
                        tokens[i] < SPELLED_BOS ? byte : specials[tokens[i] - SPELLED_BOS]);
            was_learnt = is_learnt;
        }
        text_append(text, sizeof text, "%s|", was_learnt ? "»" : "");
    }
    dataset_destroy(data);
    assert_string_equal(text, expected);
}

void assert_notice(dataset_options options, const char *words, int64_t count)
{
    dataset *data = open_data(options);
    const dataset_report *report = dataset_describe(data);
    int64_t found = 0;
    for (int32_t i = 0; i < report->notice_count; i++) {
        found += test_contains(report->notices[i].reason, words) ? report->notices[i].count : 0;
    }
    dataset_destroy(data);
    require(found == count, "%d notices have \"%s\"", (int)found, words);
}
