/* One thread writes a swap file while another reads its neighbouring bytes, with which they share checksums.
 */
#include "runtime/devices/swap_file.h"

#include <pthread.h>
#include <string.h>

#include "tests/support/testing.h"

/* The first and the last part are written, and the middle one is read. Each is long enough for a helper. */
#define PART_BYTES (IO_CHUNK_BYTES + 3 * DISK_BLOCK_BYTES + 256)
enum { ROUNDS = 12, FEW_CHECKSUMS = 50, MIDDLE_BYTE = 0x77 };

static char written[PART_BYTES];
static char middle[PART_BYTES];
static char found[PART_BYTES];

static void *write_ends(void *file)
{
    for (int round = 1; round <= ROUNDS; round++) {
        memset(written, round, sizeof written);
        if (swap_file_write(file, round % 2 * 2 * PART_BYTES, written, PART_BYTES, NULL) != TRAINRT_OK) {
            return NULL;
        }
    }
    return file;
}

static void neighbours_do_not_disturb_each_other(void **state)
{
    (void)state;
    swap_file *file;
    assert_ok(
        swap_file_create(scratch_path("").text, (swap_file_options){true, FEW_CHECKSUMS}, &file, &error));
    assert_ok(swap_file_resize(file, 3 * PART_BYTES, &error));
    memset(middle, MIDDLE_BYTE, sizeof middle);
    assert_ok(swap_file_write(file, PART_BYTES, middle, PART_BYTES, &error));
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, write_ends, file), 0);
    int sound_reads = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sound_reads += swap_file_read(file, PART_BYTES, found, PART_BYTES, NULL) == TRAINRT_OK &&
                       memcmp(found, middle, sizeof found) == 0;
    }
    void *result = NULL;
    assert_true(pthread_join(writer, &result) == 0 && result == file);
    assert_int_equal(sound_reads, ROUNDS);
    assert_ok(swap_file_read(file, 0, found, PART_BYTES, &error));
    assert_true(memcmp(found, written, sizeof found) == 0);
    swap_file_destroy(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(neighbours_do_not_disturb_each_other)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
