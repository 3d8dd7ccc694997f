/* Tests of text read as bytes. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/size.h"
#include "tests/data/samples.h"

/* "aé😀\r\nz" */
#define CLEAN_TEXT "a\xc3\xa9\xf0\x9f\x98\x80\r\nz"
#define BYTES_OF(literal) literal, sizeof(literal) - 1

static void assert_reads_as_clean_text(const char *path)
{
    const int32_t expected[] = {'a', 0xc3, 0xa9, 0xf0, 0x9f, 0x98, 0x80, '\n', 'z'};
    int32_t tokens[8];
    dataset *data = open_data(options_for_text(path, 8));
    read_batch(data, (data_batch){DATA_TRAINING, 0, 1}, DATA_INPUTS, tokens);
    assert_memory_equal(tokens, expected, sizeof tokens);
    read_batch(data, (data_batch){DATA_TRAINING, 0, 1}, DATA_TARGETS, tokens);
    assert_memory_equal(tokens, expected + 1, sizeof tokens);
    dataset_destroy(data);
}

static void every_form_gives_the_same_tokens(void **state)
{
    (void)state;
    assert_reads_as_clean_text(scratch_text("plain.txt", CLEAN_TEXT).text);
    assert_reads_as_clean_text(scratch_text("marked.txt", "\xef\xbb\xbf" CLEAN_TEXT).text);
    assert_reads_as_clean_text(
        scratch_file("little.txt", BYTES_OF("\xff\xfe\x61\0\xe9\0\x3d\xd8\x00\xde\r\0\n\0z\0")).text);
    assert_reads_as_clean_text(
        scratch_file("big.txt.gz", BYTES_OF("\xfe\xff\0\x61\0\xe9\xd8\x3d\xde\x00\0\r\0\n\0z")).text);
    test_path misnamed = scratch_path("packed.txt");
    assert_int_equal(rename(scratch_text("packed.gz", CLEAN_TEXT).text, misnamed.text), 0);
    assert_reads_as_clean_text(misnamed.text);
}

static void a_pipe_is_read_once(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], BYTES_OF(CLEAN_TEXT)), strlen(CLEAN_TEXT));
    close(ends[1]);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    assert_reads_as_clean_text(path);
    close(ends[0]);
}

static void utf16_pairs_survive_the_ends_of_chunks(void **state)
{
    (void)state;
    enum { FACES = 10000 };
    unsigned char content[2 + 4 * FACES] = {0xfe, 0xff};
    const unsigned char face[] = {0xd8, 0x3d, 0xde, 0x00};
    for (int i = 0; i < 4 * FACES; i++) {
        content[2 + i] = face[i % 4];
    }
    test_path path = scratch_file("faces.txt", content, sizeof content);
    dataset *data = open_data(options_for_text(path.text, 4));
    assert_int_equal(dataset_describe(data)->samples[DATA_TRAINING], FACES - 1);
    for (int step = 0; step < FACES - 1; step++) {
        int32_t tokens[4];
        read_batch(data, (data_batch){DATA_TRAINING, step, 1}, DATA_INPUTS, tokens);
        assert_memory_equal(tokens, ((const int32_t[]){0xf0, 0x9f, 0x98, 0x80}), sizeof tokens);
    }
    dataset_destroy(data);
}

static void what_is_missing_from_a_short_text_has_no_target(void **state)
{
    (void)state;
    const int32_t expected[] = {'b', 'c', -1, -1, -1, -1, -1, -1};
    int32_t tokens[8];
    test_path path = scratch_text("short.txt", "abc");
    dataset *data = open_data(options_for_text(path.text, 4));
    read_batch(data, (data_batch){DATA_TRAINING, 7, 2}, DATA_TARGETS, tokens);
    assert_memory_equal(tokens, expected, sizeof expected);
    dataset_destroy(data);
}

static void a_small_vocabulary_must_hold_the_bytes(void **state)
{
    (void)state;
    test_path path = scratch_text("ascii.txt", "xyz");
    dataset_options options = options_for_text(path.text, 2);
    options.layout.vocabulary = 'z' + 1;
    dataset_destroy(open_data(options));
    options.layout.vocabulary = 'z';
    assert_refused(options, "holds the byte 122");
}

static void bad_files_are_refused_by_name(void **state)
{
    (void)state;
    assert_refused(options_for_text(scratch_path("absent.txt").text, 4), "absent.txt: No such file");
    assert_refused(options_for_text(scratch_text("empty.txt", "").text, 4), "empty.txt is empty");
    assert_refused(options_for_text(scratch_text("one.txt", "x").text, 4), "only one byte");
    assert_refused(options_for_text(scratch_file("ids.bin", BYTES_OF("a\0b")).text, 4),
                   "ids.bin is not text");
    assert_refused(options_for_text(scratch_file("odd.txt", BYTES_OF("\xff\xfez\0z")).text, 4),
                   "damaged at byte 4");
    assert_refused(options_for_text("/dev/null", 4), "neither a file nor a pipe");
    assert_refused(options_for_images(scratch_text("words.txt", "words").text), "the model reads images");

    test_path cut = scratch_text("cut.gz", "some text that will lose its end");
    dataset_options options = options_for_text(cut.text, 4);
    options.scratch_folder = cut.text;
    assert_refused(options, "cannot unpack");
    assert_int_equal(truncate(cut.text, 20), 0);
    assert_refused(options_for_text(cut.text, 4), "cut off");
}

static void a_file_that_shrinks_is_an_error(void **state)
{
    (void)state;
    int32_t tokens[4];
    test_path path = scratch_file("shrinks.bin", BYTES_OF("a\0b\0c\0d\0e\0"));
    dataset *data = open_data(options_for_text(path.text, 4));
    assert_int_equal(truncate(path.text, 2), 0);
    assert_fails(dataset_read(data, (data_batch){DATA_TRAINING, 0, 1}, DATA_INPUTS, 0, 4, tokens, &error),
                 TRAINRT_IO_ERROR, "has shrunk");
    dataset_destroy(data);
}

static int64_t peak_resident_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * KIB;
}

static void memory_does_not_grow_with_the_file(void **state)
{
    (void)state;
    char head[8192];
    memset(head, 'x', sizeof head);
    test_path path = scratch_file("sparse.txt", head, sizeof head);
    assert_int_equal(truncate(path.text, 64 * MIB + 1), 0);
    int64_t before_bytes = peak_resident_bytes();
    dataset *data = open_data(options_for_text(path.text, 2));
    assert_int_equal(dataset_describe(data)->samples[DATA_TRAINING], 32 * MIB);
    for (int64_t step = 0; step < 100; step++) {
        int32_t tokens[8];
        read_batch(data, (data_batch){DATA_TRAINING, step, 4}, DATA_INPUTS, tokens);
    }
    dataset_destroy(data);
    assert_in_range(peak_resident_bytes() - before_bytes, 0, 8 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_the_same_tokens),
        cmocka_unit_test(a_pipe_is_read_once),
        cmocka_unit_test(utf16_pairs_survive_the_ends_of_chunks),
        cmocka_unit_test(what_is_missing_from_a_short_text_has_no_target),
        cmocka_unit_test(a_small_vocabulary_must_hold_the_bytes),
        cmocka_unit_test(bad_files_are_refused_by_name),
        cmocka_unit_test(a_file_that_shrinks_is_an_error),
        cmocka_unit_test(memory_does_not_grow_with_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
