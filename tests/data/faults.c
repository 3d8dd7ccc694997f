/* Fails each allocation of opening a data set in turn. */
#include <sys/wait.h>
#include <unistd.h>

#include "data/loader.h"
#include "tests/data/shown.h"
#include "tests/support/allocations.h"

static int lowest_free_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

static trainrt_status use(const dataset *data, data_split split)
{
    float element;
    data_loader *loader;
    TRY(dataset_read(data, (data_batch){split, 0, 1}, DATA_INPUTS, 0, 1, &element, NULL));
    TRY(data_loader_create(data, NULL, &loader, NULL));
    data_loader_destroy(loader);
    return TRAINRT_OK;
}

/* Passes over the first allocations, and gives how many there are. */
static int fail_later_allocations(dataset_options options, int passed)
{
    int descriptor = lowest_free_descriptor();
    for (int survivors = passed;; survivors++) {
        allocations_refuse(survivors + 1);
        dataset *data;
        trainrt_status status = dataset_create(&options, &data, NULL);
        status = status == TRAINRT_OK ? use(data, options.is_all_test ? DATA_TEST : DATA_TRAINING) : status;
        bool has_failed = allocations_allow();
        dataset_destroy(data);
        assert_int_equal(status, has_failed ? TRAINRT_OUT_OF_MEMORY : TRAINRT_OK);
        assert_int_equal(allocations_live(), 0);
        assert_int_equal(lowest_free_descriptor(), descriptor);
        if (!has_failed) {
            assert_true(survivors >= passed + 2);
            return survivors;
        }
    }
}

static void fail_each_allocation(dataset_options options)
{
    fail_later_allocations(options, 0);
}

/* Python starts for each, so those that a pair makes too are left out. */
static void a_failed_allocation_in_a_chat_ends_python(void **state)
{
    (void)state;
    int shared =
        fail_later_allocations(spelled(SHORT_CHATML, "chat.jsonl", "{`prompt`: `a`, `completion`: `b`}"), 0);
    fail_later_allocations(spelled(SHORT_CHATML, "chat.jsonl", "{`question`: `a`, `answer`: `b`}"),
                           shared - 10);
    assert_true(waitpid(-1, NULL, WNOHANG) < 0);
}

static void a_failed_allocation_is_an_error_and_leaks_nothing(void **state)
{
    (void)state;
    fail_each_allocation(options_for_text(DATASET_SYNTHETIC, 4));
    fail_each_allocation(options_for_text(scratch_text("plain.txt", "some text").text, 4));
    fail_each_allocation(options_for_text(scratch_file("wide.txt.gz", "\xff\xfex\0y\0", 6).text, 4));
    fail_each_allocation(options_for_images(write_idx_folder("images", (idx_sample){4, 2, "-", ".gz"}).text));

    test_path words =
        write_tokenizer("words", (tokenizer_sample){.fields = "`normalizer`: {`type`: `NFC`},"});
    scratch_json("shards/a.jsonl",
                 "{`prompt`: `a`, `completion`: `b`}\n{`instruction`: `a`, `output`: `b`, `n`: NaN}");
    scratch_json("shards/b.csv", "input_ids\n`[1, 2]`");
    test_path prose = scratch_json("prose.md", "ab c");
    test_path shards = scratch_path("shards");
    dataset_options several = options_for_tokenizer(shards.text, words.text, 0);
    several.further_paths = &(const char *){prose.text};
    several.further_path_count = 1;
    fail_each_allocation(several);
    fail_each_allocation(
        options_for_tokenizer(scratch_json("text.jsonl", "{`text`: `ab c`}").text, words.text, 0));

    const unsigned char levels[12] = {0};
    write_npy("arrays/x.npy", 1, "'descr': '|u1', 'fortran_order': True, 'shape': (2, 2, 3)", levels, 12);
    write_npy("arrays/y.npy", 1, "'descr': '|u1', 'fortran_order': False, 'shape': (2,)", levels, 2);
    fail_each_allocation(options_for_images(scratch_path("arrays").text));
    for (int is_jpeg = 0; is_jpeg <= 1; is_jpeg++) {
        write_image(
            "photos/a/b",
            (image_sample){.height = 2, .width = 2, .channels = 3, .is_jpeg = is_jpeg, .levels = levels});
        fail_each_allocation(options_for_images(scratch_path("photos").text));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_failed_allocation_is_an_error_and_leaks_nothing),
                                       cmocka_unit_test(a_failed_allocation_in_a_chat_ends_python)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
