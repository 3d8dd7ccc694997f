/* Tests of saving and loading: across budgets, with damaged files, and with each call failing in turn. */
#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/size.h"
#include "base/text.h"
#include "tests/faults/turns.h"
#include "tests/runtime/support.h"

/* ---- Helpers ---- */

typedef struct {
    char text[TRAINRT_HASH_TEXT_BYTES];
} hash_text;

static hash_text hash_of(trainrt_trainer *trainer)
{
    hash_text hash;
    assert_ok(trainrt_trainer_state_hash(trainer, hash.text, &error));
    return hash;
}

static void train(trainrt_trainer *trainer, uint64_t first_step, uint64_t last_step)
{
    for (uint64_t index = first_step; index <= last_step; index++) {
        feed(trainer, index);
        step(trainer);
    }
}

/* A linear classifier, whose weight is "t1". */
static trainrt_trainer *new_classifier(int64_t features, trainrt_trainer_options options)
{
    trainrt_graph *g = new_graph();
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(2, features));
    trainrt_value weight = parameter(g, SHAPE(3, features), 0.01);
    trainrt_graph_loss(g, classify(g, APPLY(g, "linear", VALUES(x, weight), NO_SETTINGS)));
    trainrt_trainer *trainer = new_trainer(g, (recipe){.trainer = options, .device.name = "ref"});
    trainrt_graph_destroy(g);
    return trainer;
}

static trainrt_trainer *new_small_classifier(uint64_t seed)
{
    return new_classifier(4, (trainrt_trainer_options){.seed = seed});
}

static test_path save_as(trainrt_trainer *trainer, const char *name)
{
    test_path path = scratch_path(name);
    trainrt_save_options options = {.size = sizeof options, .note = name};
    assert_ok(trainrt_trainer_save(trainer, path.text, &options, &error));
    return path;
}

typedef struct {
    unsigned char bytes[1024];
    size_t count;
} small_file;

static small_file read_small_file(const char *path)
{
    small_file file;
    FILE *stream = fopen(path, "rbe");
    require(stream, "cannot open %s", path);
    file.count = fread(file.bytes, 1, sizeof file.bytes, stream);
    fclose(stream);
    require(file.count > 0 && file.count < sizeof file.bytes, "%s is not small", path);
    return file;
}

static void assert_load_fails(trainrt_trainer *trainer, const small_file *file, const char *words)
{
    test_path path = scratch_file("changed", file->bytes, file->count);
    assert_fails(trainrt_trainer_load(trainer, path.text, &error), TRAINRT_INVALID, words);
}

static int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    require(listing, "cannot list %s", folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        count += entry->d_name[0] != '.';
    }
    closedir(listing);
    return count;
}

/* ---- Tests ---- */

static void training_goes_on_with_the_same_bits_under_another_budget(void **state)
{
    (void)state;
    for (uint64_t seed = 0; TEST_DEVICES[seed / 2] != NULL; seed++) {
        trainrt_graph *g = random_network(seed);
        recipe how = {.device.name = TEST_DEVICES[seed / 2], .trainer = {.seed = seed, .warmup_steps = 4}};
        trainrt_trainer *whole = new_trainer(g, how);
        train(whole, 1, 2);
        test_path path = save_as(whole, "two steps");
        train(whole, 3, 4);

        trainrt_trace_report trace = {.size = sizeof trace};
        assert_ok(trainrt_trace_describe(trainrt_trainer_trace(whole), &trace, &error));
        how.planning.budget_bytes = trace.largest_op_bytes;
        trainrt_trainer *resumed = new_trainer(g, how);
        assert_ok(trainrt_trainer_load(resumed, path.text, &error));
        train(resumed, 3, 3);
        save_as(resumed, "two steps");
        train(resumed, 4, 4);
        assert_string_equal(hash_of(resumed).text, hash_of(whole).text);

        assert_ok(trainrt_trainer_load(whole, path.text, &error));
        train(whole, 4, 4);
        assert_string_equal(hash_of(resumed).text, hash_of(whole).text);
        trainrt_trainer_destroy(whole);
        trainrt_trainer_destroy(resumed);
        trainrt_graph_destroy(g);
    }
}

static void tensors_of_many_pieces_load_into_other_slices(void **state)
{
    (void)state;
    const int64_t features = 300001;
    trainrt_trainer *saved =
        new_classifier(features, (trainrt_trainer_options){.slice_limit_bytes = 2 * MIB});
    trainrt_trainer *loaded =
        new_classifier(features, (trainrt_trainer_options){.seed = 1, .accumulates = 1});
    train(saved, 1, 1);
    assert_ok(trainrt_trainer_load(loaded, save_as(saved, "large").text, &error));
    assert_string_equal(hash_of(loaded).text, hash_of(saved).text);
    trainrt_trainer_destroy(saved);
    trainrt_trainer_destroy(loaded);
}

static void every_changed_byte_and_every_cut_is_found_and_changes_nothing(void **state)
{
    (void)state;
    trainrt_trainer *saved = new_small_classifier(1);
    trainrt_trainer *trainer = new_small_classifier(2);
    hash_text before = hash_of(trainer);
    small_file whole = read_small_file(save_as(saved, "whole").text);
    for (size_t at = 0; at < whole.count; at++) {
        small_file file = whole;
        file.bytes[at] ^= (unsigned char)(1U << at % 8);
        assert_load_fails(trainer, &file, "damaged");
        file.count = at;
        assert_load_fails(trainer, &file, "cut off");
    }
    whole.count++;
    whole.bytes[whole.count - 1] = '\n';
    assert_load_fails(trainer, &whole, "damaged");
    assert_fails(trainrt_trainer_load(trainer, scratch_path("").text, &error), TRAINRT_INVALID,
                 "not a regular file");
    assert_fails(trainrt_trainer_load(trainer, scratch_path("absent").text, &error), TRAINRT_INVALID,
                 "No such file");
    assert_string_equal(hash_of(trainer).text, before.text);
    trainrt_trainer_destroy(saved);
    trainrt_trainer_destroy(trainer);
}

static void a_header_with_a_right_checksum_is_still_held_to_the_limits(void **state)
{
    (void)state;
    static const struct {
        size_t offset;
        int64_t value;
        const char *words;
    } cases[] = {{8, 3, "has version 3"}, {8, 0, "has version 0"},  {16, -1, "sizes"},
                 {24, 0, "sizes"},        {24, 2 * MIB, "sizes"},   {32, 1024 * GIB, "sizes"},
                 {32, -8, "sizes"},       {40, INT64_MAX, "sizes"}, {40, 4096 * GIB, "cut off"}};
    const size_t checksum_offset = 56;
    trainrt_trainer *trainer = new_small_classifier(1);
    small_file whole = read_small_file(save_as(trainer, "whole").text);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        small_file file = whole;
        memcpy(file.bytes + cases[i].offset, &cases[i].value, sizeof cases[i].value);
        uint64_t checksum = XXH3_64bits(file.bytes, checksum_offset);
        memcpy(file.bytes + checksum_offset, &checksum, sizeof checksum);
        assert_load_fails(trainer, &file, cases[i].words);
    }
    trainrt_trainer_destroy(trainer);
}

static void another_model_or_optimizer_is_refused_by_name(void **state)
{
    (void)state;
    trainrt_trainer *saved = new_small_classifier(1);
    trainrt_trainer *wider = new_classifier(5, (trainrt_trainer_options){0});
    trainrt_trainer *sgd = new_classifier(4, (trainrt_trainer_options){.optimizer = "sgd"});
    trainrt_trainer *evaluator = new_classifier(4, (trainrt_trainer_options){.evaluates_only = 1});
    test_path path = save_as(saved, "adamw");
    assert_fails(trainrt_trainer_load(wider, path.text, &error), TRAINRT_INVALID,
                 "it has parameter 3x4 t1 where the trainer has parameter 3x5 t1");
    assert_fails(trainrt_trainer_load(sgd, path.text, &error), TRAINRT_INVALID, "t1.momentum_buffer");
    assert_ok(trainrt_trainer_load(evaluator, path.text, &error));
    floats expected = read_floats(saved, "t1");
    floats found = read_floats(evaluator, "t1");
    assert_true(relative_distance(found, expected) == 0);
    free(expected.values);
    free(found.values);
    assert_fails(trainrt_trainer_load(saved, save_as(evaluator, "weights").text, &error), TRAINRT_INVALID,
                 "it has nothing where");
    trainrt_trainer_destroy(saved);
    trainrt_trainer_destroy(wider);
    trainrt_trainer_destroy(sgd);
    trainrt_trainer_destroy(evaluator);
}

static void a_private_checkpoint_stays_private(void **state)
{
    (void)state;
    trainrt_trainer *trainer = new_classifier(4, (trainrt_trainer_options){0});
    test_path path = save_as(trainer, "private");
    assert_int_equal(chmod(path.text, 0600), 0);
    save_as(trainer, "private");
    struct stat file;
    assert_int_equal(stat(path.text, &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    assert_int_equal(unlink(path.text), 0);
    trainrt_trainer_destroy(trainer);
}

static void a_refused_save_leaves_the_older_file_and_its_note(void **state)
{
    (void)state;
    trainrt_trainer *trainer = new_classifier(4, (trainrt_trainer_options){.accumulates = 1});
    test_path path = save_as(trainer, "older");
    feed(trainer, 1);
    assert_ok(trainrt_trainer_accumulate(trainer, 0.5, &error));
    assert_fails(trainrt_trainer_save(trainer, path.text, NULL, &error), TRAINRT_INVALID, "between");
    step(trainer);

    const float infinity = INFINITY;
    trainrt_save_options options = {.size = sizeof options, .requires_finite = 1};
    assert_ok(trainrt_trainer_write(trainer, "t1.exp_avg_sq", 44, &infinity, sizeof infinity, &error));
    assert_fails(trainrt_trainer_save(trainer, path.text, &options, &error), TRAINRT_INVALID,
                 "t1.exp_avg_sq is not finite after step 1");

    char note[sizeof "older"];
    assert_ok(trainrt_checkpoint_note(path.text, note, sizeof note, &error));
    assert_string_equal(note, "older");
    assert_fails(trainrt_checkpoint_note(path.text, note, sizeof note - 1, &error), TRAINRT_INVALID,
                 "room for 6");
    trainrt_trainer_destroy(trainer);
}

static void a_failed_save_leaves_a_whole_checkpoint_and_nothing_else(void **state)
{
    (void)state;
    test_path folder = scratch_path("alone");
    assert_int_equal(mkdir(folder.text, 0777), 0);
    trainrt_trainer *trainer = new_small_classifier(1);
    trainrt_trainer *witness = new_small_classifier(2);
    test_path path = save_as(witness, "alone/checkpoint");
    hash_text older = hash_of(witness);
    hash_text newer = hash_of(trainer);
    int descriptors = count_entries("/proc/self/fd");
    fault_turn turn = {0};
    while (turn_begin(&turn)) {
        trainrt_status status = trainrt_trainer_save(trainer, path.text, NULL, NULL);
        /* The file is closed after it is synced, when nothing can be lost any more. */
        bool has_failed = turn_end(&turn) && turn.place.kind != CALL_CLOSE;
        assert_int_equal(status != TRAINRT_OK, has_failed);
        assert_int_equal(count_entries(folder.text), 1);
        assert_ok(trainrt_trainer_load(witness, path.text, &error));
        hash_text found = hash_of(witness);
        assert_true(text_equal(found.text, newer.text) || (has_failed && text_equal(found.text, older.text)));
    }
    assert_true(turn.failures >= 12);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    trainrt_trainer_destroy(trainer);
    trainrt_trainer_destroy(witness);
}

static void a_failed_load_changes_nothing_or_breaks_the_trainer(void **state)
{
    (void)state;
    trainrt_trainer *saved = new_small_classifier(1);
    test_path path = save_as(saved, "whole");
    int unchanged = 0;
    int broken = 0;
    trainrt_trainer *trainer = new_small_classifier(2);
    hash_text before = hash_of(trainer);
    for (fault_turn turn = {0}; turn_begin(&turn);) {
        trainrt_status status = trainrt_trainer_load(trainer, path.text, NULL);
        bool has_failed = turn_end(&turn);
        assert_int_equal(status != TRAINRT_OK, has_failed);
        if (trainrt_trainer_start(trainer, NULL) == TRAINRT_OK) {
            assert_string_equal(hash_of(trainer).text, has_failed ? before.text : hash_of(saved).text);
            unchanged += has_failed;
        } else {
            broken++;
        }
        trainrt_trainer_destroy(trainer);
        trainer = new_small_classifier(2);
        assert_ok(trainrt_trainer_start(trainer, &error));
    }
    assert_true(unchanged >= 8 && broken >= 3);
    trainrt_trainer_destroy(trainer);
    trainrt_trainer_destroy(saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_goes_on_with_the_same_bits_under_another_budget),
        cmocka_unit_test(tensors_of_many_pieces_load_into_other_slices),
        cmocka_unit_test(every_changed_byte_and_every_cut_is_found_and_changes_nothing),
        cmocka_unit_test(a_header_with_a_right_checksum_is_still_held_to_the_limits),
        cmocka_unit_test(another_model_or_optimizer_is_refused_by_name),
        cmocka_unit_test(a_private_checkpoint_stays_private),
        cmocka_unit_test(a_refused_save_leaves_the_older_file_and_its_note),
        cmocka_unit_test(a_failed_save_leaves_a_whole_checkpoint_and_nothing_else),
        cmocka_unit_test(a_failed_load_changes_nothing_or_breaks_the_trainer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
