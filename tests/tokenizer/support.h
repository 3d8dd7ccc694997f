/* What the tests of the tokenizer share. */
#ifndef TESTS_TOKENIZER_SUPPORT_H
#define TESTS_TOKENIZER_SUPPORT_H

#include "data/tokenizer/tokenizer.h"
#include "tests/data/files.h"

#define LETTER(letter) ((letter) - 'a')
#define IDS(...) (const int32_t[]){__VA_ARGS__}, sizeof((const int32_t[]){__VA_ARGS__})

/* The tokens of write_pieces. */
enum {
    PIECE_UNKNOWN,
    PIECE_BOS,
    PIECE_EOS,
    PIECE_SPACE,
    PIECE_A,
    PIECE_B,
    PIECE_SPACE_A,
    PIECE_C3,
    PIECE_A9
};

/* Writes a tokenizer in the style of Llama 2's, with this tokenizer_config.json. */
void write_pieces(const char *folder, const char *config);

/* All of these take the name of a scratch folder. */
tokenizer *open_tokenizer(const char *folder);
void assert_folder_encodes(const char *folder, const char *text, const int32_t *expected, size_t bytes);
void assert_folder_refused(const char *folder, const char *words);

/* Writes the sample into the folder "words". */
void assert_encodes(tokenizer_sample sample, const char *text, const int32_t *expected, size_t bytes);

#endif
