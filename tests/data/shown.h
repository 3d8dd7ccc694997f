/* Checks data by the text that a model would see. */
#ifndef TESTS_DATA_SHOWN_H
#define TESTS_DATA_SHOWN_H

#include "tests/data/files.h"

/* The tokens of write_speller: each byte is itself, and these special ones follow. */
enum { SPELLED_BOS = 256, SPELLED_EOS, SPELLED_START, SPELLED_END, SPELLED_TOKEN_COUNT };

/* ChatML, with <[> for <|im_start|> and <]> for <|im_end|>. */
#define SHORT_CHATML                                                                                         \
    "{% for m in messages %}<[>{{ m.role }}:{{ m.content }}<]>\n{% endfor %}"                                \
    "{% if add_generation_prompt %}<[>assistant:{% endif %}"

/* Writes a tokenizer to the scratch folder "speller", with the template if that is not NULL, and gives
 * options for data at the scratch path `name`. They last until the next call. */
dataset_options write_speller(const char *template, const char *name);
/* The same, after writing the data, with ` for a double quote. */
dataset_options spelled(const char *template, const char *name, const char *content);

/* `expected` has each training sample and then a "|", with the learnt tokens in « ». */
void assert_shows(dataset_options options, const char *expected);
/* Asserts that a notice has the words and the count. */
void assert_notice(dataset_options options, const char *words, int64_t count);

#endif
