/* What comes back from a disk is what went there or was first read, or else an error: for any range of a swap
 * file and of a tensor that is read in place. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/devices/swap_file.h"
#include "tests/runtime/tiered.h"

/* Several chunks, the last of them in part. */
#define FILE_BYTES (2 * IO_CHUNK_BYTES + 5 * DISK_BLOCK_BYTES)

static _Alignas(DISK_BLOCK_BYTES) char expected[FILE_BYTES];
static _Alignas(DISK_BLOCK_BYTES) char found[FILE_BYTES + 2 * DISK_BLOCK_BYTES];

static void fill(char *data, int64_t bytes, random_stream *random)
{
    for (int64_t i = 0; i < bytes; i++) {
        data[i] = (char)random_next(random);
    }
}

typedef struct {
    int64_t at;
    int64_t bytes;
} range;

/* Short or long, and of whole blocks or not. */
static range draw_range(random_stream *random, int64_t total_bytes)
{
    int64_t unit = random_below(random, 2) == 0 && total_bytes % DISK_BLOCK_BYTES == 0 ? DISK_BLOCK_BYTES : 1;
    int64_t at = random_below(random, total_bytes / unit);
    int64_t most = random_below(random, 3) == 0 ? total_bytes : 5 * DISK_BLOCK_BYTES;
    return (range){unit * at,
                   unit * (1 + random_below(random, size_min(most, total_bytes - unit * at) / unit))};
}

/* ---- Swap files ---- */

/* So few checksums make granules of many blocks, which merge as the file grows and are cut as it shrinks. */
static void any_writes_and_resizes_keep_the_checksums_true(void **state)
{
    (void)state;
    random_stream random = random_start(1);
    swap_file *file;
    assert_ok(swap_file_create(scratch_path("").text, (swap_file_options){true, 20}, &file, &error));
    memset(expected, 0, sizeof expected);
    for (int64_t round = 0; round < 12; round++) {
        int64_t blocks = FILE_BYTES / DISK_BLOCK_BYTES;
        int64_t bytes =
            DISK_BLOCK_BYTES * (round < 5 ? blocks >> (8 - 2 * round) : 1 + random_below(&random, blocks));
        assert_ok(swap_file_resize(file, bytes, &error));
        memset(expected + bytes, 0, (size_t)(FILE_BYTES - bytes));
        for (int i = 0; i < 6; i++) {
            range written = draw_range(&random, bytes);
            fill(expected + written.at, written.bytes, &random);
            assert_ok(swap_file_write(file, written.at, expected + written.at, written.bytes, &error));
            range read = draw_range(&random, bytes);
            assert_ok(swap_file_read(file, read.at, found, read.bytes, &error));
            assert_true(memcmp(found, expected + read.at, (size_t)read.bytes) == 0);
        }
        assert_ok(swap_file_read(file, 0, found, bytes, &error));
        assert_true(memcmp(found, expected, (size_t)bytes) == 0);
    }
    swap_file_destroy(file);
}

static void damage_shows_until_it_is_written_over(void **state)
{
    (void)state;
    random_stream random = random_start(2);
    fill(expected, FILE_BYTES, &random);
    for (int round = 0; round < 4; round++) {
        swap_file *file;
        swap_file_options options = {.direct = round % 2 == 0,
                                     .most_checksums = round < 2 ? USUAL_CHECKSUM_COUNT : 20};
        assert_ok(swap_file_create(scratch_path("").text, options, &file, &error));
        assert_ok(swap_file_resize(file, FILE_BYTES, &error));
        assert_ok(swap_file_write(file, 0, expected, FILE_BYTES, &error));
        int descriptor = open_swap_file();
        int64_t at = random_below(&random, FILE_BYTES);
        flip_bit_unnoticed(descriptor, at);
        assert_fails(swap_file_read(file, 0, found, FILE_BYTES, &error), TRAINRT_IO_ERROR, "is corrupt");
        assert_fails(swap_file_read(file, at, found, 1, &error), TRAINRT_IO_ERROR, "is corrupt");
        assert_fails(swap_file_write(file, at ^ 1, expected, 1, &error), TRAINRT_IO_ERROR, "is corrupt");
        assert_ok(swap_file_write(file, 0, expected, FILE_BYTES, &error));
        assert_ok(swap_file_read(file, 0, found, FILE_BYTES, &error));

        /* Two sound blocks that have changed places. */
        assert_true(pwrite(descriptor, expected, DISK_BLOCK_BYTES, DISK_BLOCK_BYTES) == DISK_BLOCK_BYTES &&
                    pwrite(descriptor, expected + DISK_BLOCK_BYTES, DISK_BLOCK_BYTES, 0) == DISK_BLOCK_BYTES);
        assert_fails(swap_file_read(file, 0, found, 1, &error), TRAINRT_IO_ERROR, "is corrupt at offset 0");
        close(descriptor);
        swap_file_destroy(file);
    }
}

/* ---- Tensors in files ---- */

enum { TENSOR = 3, FIRST_BYTES = 1001, GAP_BYTES = 23, HEADER_BYTES = 77 };
#define SECOND_AT (FIRST_BYTES + GAP_BYTES)
#define SECOND_BYTES (FILE_BYTES - 3 * DISK_BLOCK_BYTES - 5)

/* The tensor is `expected`. Its first extent is the file's last, and ends within a block. */
static int write_tensor(file_tensors **set)
{
    random_stream random = random_start(3);
    memset(expected, 0, sizeof expected);
    fill(expected, FIRST_BYTES, &random);
    fill(expected + SECOND_AT, SECOND_BYTES, &random);
    memcpy(found + HEADER_BYTES, expected + SECOND_AT, SECOND_BYTES);
    memcpy(found + HEADER_BYTES + SECOND_BYTES, expected, FIRST_BYTES);
    test_path path = scratch_file("model", found, HEADER_BYTES + SECOND_BYTES + FIRST_BYTES);
    int descriptor = open(path.text, O_RDWR | O_CLOEXEC);
    assert_true(fdatasync(descriptor) == 0 && posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED) == 0);
    file_extent extents[] = {{0, FIRST_BYTES, descriptor, path.text, HEADER_BYTES + SECOND_BYTES},
                             {SECOND_AT, SECOND_BYTES, descriptor, path.text, HEADER_BYTES}};
    assert_ok(file_tensors_add(set, TENSOR, extents, COUNT_OF(extents), &error));

    extents[0].bytes++;
    assert_fails(file_tensors_add(set, 0, extents, 1, &error), TRAINRT_INVALID, "model is cut short");
    extents[0].bytes--;
    extents[1].at = FIRST_BYTES - 1;
    assert_fails(file_tensors_add(set, 0, extents, 2, &error), TRAINRT_INVALID, "overlap");
    assert_fails(file_tensors_read(*set, file_tensor_at(0), found, 1, &error), TRAINRT_INVALID, "no file");
    return descriptor;
}

static void any_range_of_a_tensor_is_read_outside_the_cache(void **state)
{
    (void)state;
    file_tensors *set = NULL;
    int descriptor = write_tensor(&set);
    random_stream random = random_start(4);
    for (int round = 0; round < 30; round++) {
        range read = round % 10 == 9 ? (range){0, FILE_BYTES}
                                     : draw_range(&random, round % 3 == 0 ? 2 * SECOND_AT : FILE_BYTES);
        char *data = found + 1 + random_below(&random, DISK_BLOCK_BYTES);
        memset(data - 1, 1, (size_t)read.bytes + 2);
        assert_ok(file_tensors_read(set, file_tensor_at(TENSOR) + read.at, data, read.bytes, &error));
        assert_true(memcmp(data, expected + read.at, (size_t)read.bytes) == 0);
        assert_true(data[-1] == 1 && data[read.bytes] == 1);
    }
    swap_folder_facts folder;
    assert_ok(swap_folder_inspect(scratch_path("").text, &folder, &error));
    assert_true(folder.in_ram || cached_bytes(descriptor, SECOND_BYTES) < FILE_BYTES / 4);
    close(descriptor);
    file_tensors_destroy(set);
}

static void a_part_that_was_read_once_must_stay_the_same(void **state)
{
    (void)state;
    file_tensors *set = NULL;
    int descriptor = write_tensor(&set);
    const int64_t at = file_tensor_at(TENSOR);
    const int64_t damaged = IO_CHUNK_BYTES + 12345;
    assert_ok(file_tensors_read(set, at + SECOND_AT + damaged, found, 1, &error));
    flip_bit_unnoticed(descriptor, HEADER_BYTES + damaged);
    assert_ok(file_tensors_check(set, &error));
    assert_fails(file_tensors_read(set, at, found, FILE_BYTES, &error), TRAINRT_IO_ERROR,
                 "model are not what they were");
    flip_bit_unnoticed(descriptor, HEADER_BYTES + damaged);

    /* A file that takes the name is another file, and the one that was opened is still sound. */
    assert_int_equal(rename(scratch_text("newer", "").text, scratch_path("model").text), 0);
    assert_ok(file_tensors_read(set, at, found, FILE_BYTES, &error));
    assert_true(memcmp(found, expected, FILE_BYTES) == 0);
    assert_int_equal(ftruncate(descriptor, MIB), 0);
    assert_fails(file_tensors_check(set, &error), TRAINRT_IO_ERROR, "model was cut short");
    close(descriptor);
    file_tensors_destroy(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_writes_and_resizes_keep_the_checksums_true),
        cmocka_unit_test(damage_shows_until_it_is_written_over),
        cmocka_unit_test(any_range_of_a_tensor_is_read_outside_the_cache),
        cmocka_unit_test(a_part_that_was_read_once_must_stay_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
