/* Writes, opens and tries the sample tokenizers. */
#include "tests/tokenizer/support.h"

#include "base/path.h"

void write_pieces(const char *folder, const char *config)
{
    scratch_json(path_join(folder, "tokenizer_config.json").text, config);
    scratch_json(
        path_join(folder, "tokenizer.json").text,
        "{`added_tokens`: [{`id`: 1, `content`: `<s>`, `special`: true}],"
        "`normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: `Prepend`, `prepend`: `▁`}, "
        "{`type`: `Replace`, `pattern`: {`String`: ` `}, `content`: `▁`}]},"
        "`decoder`: {`type`: `Sequence`, `decoders`: [{`type`: `Replace`, `pattern`: {`String`: `▁`}, "
        "`content`: ` `}, {`type`: `ByteFallback`}, {`type`: `Fuse`}]},"
        "`model`: {`type`: `BPE`, `unk_token`: `<unk>`, `fuse_unk`: true, `byte_fallback`: true, "
        "`vocab`: {`<unk>`: 0, `<s>`: 1, `</s>`: 2, `▁`: 3, `a`: 4, `b`: 5, `▁a`: 6, `<0xC3>`: 7, "
        "`<0xA9>`: 8}, `merges`: [`▁ a`]}}");
}

tokenizer *open_tokenizer(const char *folder)
{
    tokenizer *words;
    assert_ok(tokenizer_create(path_join(scratch_path(folder).text, "tokenizer.json").text, &words, &error));
    return words;
}

void assert_folder_encodes(const char *folder, const char *text, const int32_t *expected, size_t bytes)
{
    tokenizer *words = open_tokenizer(folder);
    token_list tokens = {0};
    assert_ok(tokenizer_encode(words, span_of_text(text), TEXT_BEGINS, &tokens, &error));
    assert_int_equal((size_t)tokens.count * sizeof(int32_t), bytes);
    assert_memory_equal(tokens.items, expected, bytes);
    memory_free(tokens.items);
    tokenizer_destroy(words);
}

void assert_folder_refused(const char *folder, const char *words)
{
    tokenizer *refused;
    assert_fails(
        tokenizer_create(path_join(scratch_path(folder).text, "tokenizer.json").text, &refused, &error),
        TRAINRT_INVALID, words);
    assert_null(refused);
}

void assert_encodes(tokenizer_sample sample, const char *text, const int32_t *expected, size_t bytes)
{
    write_tokenizer("words", sample);
    assert_folder_encodes("words", text, expected, bytes);
}
