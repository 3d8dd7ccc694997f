/* Fails each allocation of opening a data set in turn. */
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "data/loader.h"
#include "tests/base/jansson_faults.h"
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

static void fail_our_allocations(dataset_options options)
{
    int descriptor = lowest_free_descriptor();
    for (int survivors = 0;; survivors++) {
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
            assert_true(survivors >= 2);
            return;
        }
    }
}

/* The reader tries twice, so one refusal may do no harm. It must never change the samples. */
static void fail_janssons_allocations(dataset_options options)
{
    dataset *data = open_data(options);
    uint64_t fingerprint = dataset_describe(data)->fingerprint;
    dataset_destroy(data);
    for (int64_t ordinal = 1, is_refused = true; is_refused; ordinal++) {
        trainrt_error error = {0};
        jansson_refuse(ordinal, false);
        trainrt_status status = dataset_create(&options, &data, &error);
        is_refused = jansson_allow();
        require(status == TRAINRT_OK ? dataset_describe(data)->fingerprint == fingerprint
                                     : is_refused && status == TRAINRT_OUT_OF_MEMORY,
                "allocation %d: \"%s\"", (int)ordinal, error.message);
        dataset_destroy(data);
    }
}

static void fail_each_allocation(dataset_options options)
{
    fail_our_allocations(options);
    fail_janssons_allocations(options);
}

/* A process starts for each allocation, so a script that starts quickly gives Python's replies. */
static void a_failed_allocation_in_a_chat_ends_python(void **state)
{
    (void)state;
    test_path script =
        scratch_json("python", "#!/bin/bash\nexec <&$3 >&$3\necho {}\nread -r\necho {}\n"
                               "while read -r; do echo '{`text`: `<[>user:a<]><[>assistant:b<]>`, "
                               "`learnt`: [25, 29], `stops`: [`<]>`], `omitted`: {}}'; done\n");
    assert_int_equal(chmod(script.text, 0700), 0);
    fail_our_allocations(spelled(SHORT_CHATML, "chat.jsonl", "{`prompt`: `a`, `completion`: `b`}"));
    setenv("TRAINRT_PYTHON", script.text, 1);
    dataset_options chat = spelled(SHORT_CHATML, "chat.jsonl", "{`question`: `a`, `answer`: `b`}");
    assert_shows(chat, "<[>user:a<]><[>assistant:«b<]>»|");
    fail_our_allocations(chat);
    unsetenv("TRAINRT_PYTHON");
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
