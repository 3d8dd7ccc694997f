/* Fails each allocation of opening a data set in turn. The linker sends base/memory.h's calls here. */
#include <unistd.h>

#include "tests/data/samples.h"

/* The names are the linker's. */
void *real_allocate(int64_t count, size_t item_bytes) __asm__("__real_memory_allocate");
void *real_duplicate(const void *items, int64_t count, size_t item_bytes) __asm__("__real_memory_duplicate");
void real_free(void *block) __asm__("__real_memory_free");
void *failing_allocate(int64_t count, size_t item_bytes) __asm__("__wrap_memory_allocate");
void *failing_duplicate(const void *items, int64_t count,
                        size_t item_bytes) __asm__("__wrap_memory_duplicate");
void counting_free(void *block) __asm__("__wrap_memory_free");

static int allocations_before_failure = -1;
static int live_blocks;

static int may_allocate(void)
{
    int allowed = allocations_before_failure-- != 0;
    live_blocks += allowed;
    return allowed;
}

void *failing_allocate(int64_t count, size_t item_bytes)
{
    return may_allocate() ? real_allocate(count, item_bytes) : NULL;
}

void *failing_duplicate(const void *items, int64_t count, size_t item_bytes)
{
    return may_allocate() ? real_duplicate(items, count, item_bytes) : NULL;
}

void counting_free(void *block)
{
    live_blocks -= block != NULL;
    real_free(block);
}

static int lowest_free_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

static void fail_each_allocation(dataset_options options)
{
    int descriptor = lowest_free_descriptor();
    for (int survivors = 0;; survivors++) {
        allocations_before_failure = survivors;
        dataset *data;
        trainrt_status status = dataset_create(&options, &data, NULL);
        int has_failed = allocations_before_failure < 0;
        allocations_before_failure = -1;
        dataset_destroy(data);
        assert_int_equal(status, has_failed ? TRAINRT_OUT_OF_MEMORY : TRAINRT_OK);
        assert_int_equal(live_blocks, 0);
        assert_int_equal(lowest_free_descriptor(), descriptor);
        if (!has_failed) {
            assert_true(survivors >= 2);
            return;
        }
    }
}

static void a_failed_allocation_is_an_error_and_leaks_nothing(void **state)
{
    (void)state;
    fail_each_allocation(options_for_text(DATASET_SYNTHETIC, 4));
    fail_each_allocation(options_for_text(scratch_text("plain.txt", "some text").text, 4));
    fail_each_allocation(options_for_text(scratch_file("wide.txt.gz", "\xff\xfex\0y\0", 6).text, 4));
    fail_each_allocation(options_for_images(write_idx_folder("images", (idx_sample){4, 2, "-", ".gz"}).text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_failed_allocation_is_an_error_and_leaks_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
