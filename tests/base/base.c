/* Sizes, growing arrays and files. */
#include "tests/support/testing.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"

static void sizes_are_read_in_every_spelling(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {
        {"2GiB", 2 * GIB},      {"1.5G", 1536 * MIB}, {"500MB", 500000000}, {"4096", 4096},
        {"768 mib", 768 * MIB}, {"12 bytes", 12},     {".5K", 512},         {"0.3GB", 300000000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t bytes = 0;
        assert_ok(size_parse(cases[i].text, &bytes, &error));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void bad_sizes_are_named(void **state)
{
    (void)state;
    static const char *const cases[] = {"GiB",        "-1G", "1,5G", "1.2.3M",
                                        "12 parsecs", "1.5", "nan",  "99999999T"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t bytes;
        assert_fails(size_parse(cases[i], &bytes, &error), TRAINRT_INVALID, cases[i]);
    }
}

static void a_printed_size_is_never_smaller(void **state)
{
    (void)state;
    assert_string_equal(size_format(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(size_format(MIB + 1).text, "1.01 MiB");
    random_stream random = random_start(1);
    for (int i = 0; i < 2000; i++) {
        int64_t bytes = random_below(&random, INT64_C(2) << random_below(&random, 45));
        int64_t again = 0;
        assert_ok(size_parse(size_format(bytes).text, &again, &error));
        assert_in_range(again, (uint64_t)bytes, (uint64_t)(bytes + bytes / 100));
    }
}

static void arrays_grow_and_refuse_overflow(void **state)
{
    (void)state;
    int32_t *items = NULL;
    int32_t capacity = 0;
    for (int32_t i = 0; i < 100; i++) {
        require(RESERVE(items, capacity, i + 1) && items, "no memory");
        assert_int_equal(items[i], 0);
        items[i] = i;
    }
    assert_false(RESERVE(items, capacity, INT64_MAX));
    assert_int_equal(items[42], 42);
    memory_free(items);
    assert_null(memory_allocate(INT64_MAX, 16));
    assert_null(memory_allocate(-1, 1));
}

static trainrt_status read_text(const char *path, char text[64], trainrt_error *error)
{
    file_reader *reader;
    TRY(file_reader_create(path, &reader, error));
    int64_t length;
    trainrt_status status = file_reader_read(reader, text, 63, &length, error);
    text[length] = '\0';
    file_reader_destroy(reader);
    return status;
}

static void gzip_is_transparent_and_checked(void **state)
{
    (void)state;
    char text[64];
    test_path path = scratch_text("words.gz", "some words");
    assert_ok(read_text(path.text, text, &error));
    assert_string_equal(text, "some words");
    assert_int_equal(truncate(path.text, 16), 0);
    assert_fails(read_text(path.text, text, &error), TRAINRT_INVALID, "cut off");
    assert_fails(read_text(scratch_path("").text, text, &error), TRAINRT_INVALID, "folder");
    assert_fails(read_text(scratch_path("absent").text, text, &error), TRAINRT_INVALID, "absent");
}

static void an_unfinished_write_leaves_the_old_file_alone(void **state)
{
    (void)state;
    assert_int_equal(mkdir(scratch_path("atomic").text, 0700), 0);
    test_path path = scratch_text("atomic/file", "old");
    file_writer *writer;
    assert_ok(file_writer_create(path.text, &writer, &error));
    assert_ok(file_writer_write(writer, "new", 3, &error));
    file_writer_destroy(writer);

    char text[64];
    assert_ok(read_text(path.text, text, &error));
    assert_string_equal(text, "old");
    assert_int_equal(unlink(path.text), 0);
    assert_int_equal(rmdir(scratch_path("atomic").text), 0); /* no draft is left */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_in_every_spelling),
        cmocka_unit_test(bad_sizes_are_named),
        cmocka_unit_test(a_printed_size_is_never_smaller),
        cmocka_unit_test(arrays_grow_and_refuse_overflow),
        cmocka_unit_test(gzip_is_transparent_and_checked),
        cmocka_unit_test(an_unfinished_write_leaves_the_old_file_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
