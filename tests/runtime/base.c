/* Tests of frozen weights: their stored dtypes, reading them in place, and checkpoints that leave them out.
 */
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/nf4.h"
#include "base/size.h"
#include "runtime/checkpoint/container.h"
#include "tests/runtime/support.h"
#include "trainrt_dlpack.h"
#include "trainrt_files.h"

enum { FEATURES = 96, LAYERS = 3, HEADER_BYTES = 13 };

static const trainrt_dtype DTYPES[] = {TRAINRT_F32, TRAINRT_BF16, TRAINRT_F16, TRAINRT_NF4};
static const char *const FROZEN[LAYERS] = {"first", "second", "third"};

/* ---- Helpers ---- */

/* Frozen square layers between two trained ones, so that the backward pass needs them too. */
static trainrt_graph *new_network(trainrt_dtype dtype, bool in_file)
{
    trainrt_graph *g = new_graph();
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(4, 2));
    x = APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(FEATURES, 2), 1)), NO_SETTINGS);
    trainrt_state_options frozen = {sizeof frozen, TRAINRT_NORMAL, .frozen = 1,
                                    .scale = 0.1,  .dtype = dtype, .in_file = in_file};
    for (int i = 0; i < LAYERS; i++) {
        trainrt_value weight = trainrt_graph_parameter(g, FROZEN[i], SHAPE(FEATURES, FEATURES), &frozen);
        x = APPLY(g, "linear", VALUES(x, weight), NO_SETTINGS);
    }
    x = APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(2, FEATURES), 0.1)), NO_SETTINGS);
    trainrt_graph_loss(g, classify(g, x));
    return g;
}

static trainrt_trainer *trainer_of(trainrt_dtype dtype, bool in_file, recipe how)
{
    trainrt_graph *g = new_network(dtype, in_file);
    trainrt_trainer *trainer = new_trainer(g, how);
    trainrt_graph_destroy(g);
    return trainer;
}

static int64_t weight_bytes(trainrt_dtype dtype)
{
    return dtype_storage_bytes(dtype, (int64_t)FEATURES * FEATURES);
}

typedef struct {
    char bytes[sizeof(float) * FEATURES * FEATURES];
} stored_weight;

static stored_weight read_weight(trainrt_trainer *trainer, const char *name, trainrt_dtype dtype)
{
    stored_weight weight = {{0}};
    assert_ok(trainrt_trainer_read(trainer, name, 0, weight.bytes, weight_bytes(dtype), &error));
    return weight;
}

static void assert_same_weights(trainrt_trainer *a, trainrt_trainer *b, trainrt_dtype dtype)
{
    for (int i = 0; i < LAYERS; i++) {
        stored_weight first = read_weight(a, FROZEN[i], dtype);
        stored_weight second = read_weight(b, FROZEN[i], dtype);
        assert_memory_equal(first.bytes, second.bytes, sizeof first.bytes);
    }
}

/* The weights that seed 0 draws. Nothing is aligned, and the last third of each lies before its rest. */
static test_path write_weights(const char *name, trainrt_dtype dtype)
{
    static char content[HEADER_BYTES + LAYERS * sizeof(stored_weight)];
    trainrt_trainer *source = trainer_of(dtype, false, (recipe){0});
    size_t bytes = (size_t)weight_bytes(dtype);
    for (size_t i = 0; i < LAYERS; i++) {
        stored_weight weight = read_weight(source, FROZEN[i], dtype);
        char *place = content + HEADER_BYTES + i * bytes;
        memcpy(place, weight.bytes + bytes - bytes / 3, bytes / 3);
        memcpy(place + bytes / 3, weight.bytes, bytes - bytes / 3);
    }
    trainrt_trainer_destroy(source);
    return scratch_file(name, content, HEADER_BYTES + LAYERS * bytes);
}

static trainrt_trainer *bound_trainer(const char *path, trainrt_dtype dtype, recipe how)
{
    trainrt_trainer *trainer = trainer_of(dtype, true, how);
    int64_t bytes = weight_bytes(dtype);
    for (int i = 0; i < LAYERS; i++) {
        int64_t offset = HEADER_BYTES + i * bytes;
        trainrt_extent extents[] = {{path, offset + bytes / 3, bytes - bytes / 3}, {path, offset, bytes / 3}};
        assert_ok(trainrt_trainer_bind(trainer, FROZEN[i], extents, COUNT_OF(extents), &error));
    }
    return trainer;
}

static recipe tightest(const char *device_name, trainrt_dtype dtype)
{
    recipe how = {.device.name = device_name, .trainer.slice_limit_bytes = 8 * KIB};
    trainrt_graph *g = new_network(dtype, true);
    how.planning.budget_bytes = smallest_budget(g, how);
    trainrt_graph_destroy(g);
    return how;
}

static void flip_bit(const char *path, off_t offset)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    unsigned char byte;
    assert_int_equal(pread(descriptor, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(descriptor, &byte, 1, offset), 1);
    close(descriptor);
}

static test_path save(trainrt_trainer *trainer)
{
    test_path path = scratch_path("checkpoint");
    assert_ok(trainrt_trainer_save(trainer, path.text, NULL, &error));
    return path;
}

static int64_t file_bytes(const char *path)
{
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    return file.st_size;
}

static void assert_go_on_alike(trainrt_trainer *a, trainrt_trainer *b)
{
    outcome first = train_briefly(a);
    outcome second = train_briefly(b);
    assert_true(outcomes_equal(&first, &second));
}

/* ---- Stored dtypes ---- */

static void a_narrow_weight_starts_near_its_f32_values_however_it_is_sliced(void **state)
{
    (void)state;
    static const double errors[] = {0, 0x1p-8, 0x1p-11, 0.12};
    trainrt_trainer *wide = trainer_of(TRAINRT_F32, false, (recipe){0});
    floats expected = read_floats(wide, "first");
    for (size_t i = 0; i < COUNT_OF(DTYPES); i++) {
        trainrt_trainer *whole = trainer_of(DTYPES[i], false, (recipe){0});
        trainrt_trainer *sliced =
            trainer_of(DTYPES[i], false, (recipe){.trainer.slice_limit_bytes = 2 * KIB});
        assert_same_weights(whole, sliced, DTYPES[i]);
        _Alignas(float) stored_weight weight = read_weight(sliced, "first", DTYPES[i]);
        float values[FEATURES * FEATURES];
        if (DTYPES[i] == TRAINRT_NF4) {
            nf4_dequantize((uint8_t *)weight.bytes, nf4_scales(weight.bytes, expected.count), expected.count,
                           values);
        } else {
            dtype_of(DTYPES[i])->to_f32(weight.bytes, values, expected.count);
        }
        assert_true(relative_distance((floats){values, expected.count}, expected) <= errors[i]);
        trainrt_trainer_destroy(whole);
        trainrt_trainer_destroy(sliced);
    }
    free(expected.values);
    trainrt_trainer_destroy(wide);
}

static void what_is_not_written_before_the_start_is_initialized(void **state)
{
    (void)state;
    static const struct {
        int64_t offset;
        int64_t bytes;
    } ranges[] = {{0, 100}, {0, 4700}, {4000, 1000}};
    for (size_t i = 0; i < COUNT_OF(DTYPES) * COUNT_OF(ranges); i++) {
        trainrt_dtype dtype = DTYPES[i / COUNT_OF(ranges)];
        int64_t offset = ranges[i % COUNT_OF(ranges)].offset;
        int64_t bytes = ranges[i % COUNT_OF(ranges)].bytes;
        recipe how = {.trainer.slice_limit_bytes = 2 * KIB};
        trainrt_trainer *trainer = trainer_of(dtype, false, how);
        trainrt_trainer *untouched = trainer_of(dtype, false, how);
        stored_weight expected = read_weight(untouched, "first", dtype);
        memset(expected.bytes + offset, 7, (size_t)bytes);
        assert_ok(trainrt_trainer_write(trainer, "first", offset, expected.bytes + offset, bytes, &error));
        stored_weight found = read_weight(trainer, "first", dtype);
        assert_memory_equal(found.bytes, expected.bytes, sizeof found.bytes);
        trainrt_trainer_destroy(trainer);
        trainrt_trainer_destroy(untouched);
    }
}

static void every_dtype_passes_through_dlpack_and_the_finite_check(void **state)
{
    (void)state;
    static const DLDataType types[] = {
        {kDLFloat, 32, 1}, {kDLBfloat, 16, 1}, {kDLFloat, 16, 1}, {kDLUInt, 8, 1}};
    for (size_t i = 0; i < COUNT_OF(DTYPES); i++) {
        trainrt_trainer *trainer = trainer_of(DTYPES[i], false, (recipe){0});
        int64_t bytes = weight_bytes(DTYPES[i]);
        bool is_quantized = DTYPES[i] == TRAINRT_NF4;
        stored_weight weight = {{0}};
        DLTensor array = {.data = weight.bytes,
                          .device = {kDLCPU, 0},
                          .ndim = is_quantized ? 1 : 2,
                          .dtype = types[i],
                          .shape = (int64_t[]){is_quantized ? bytes : FEATURES, FEATURES}};
        assert_ok(trainrt_trainer_read_dlpack(trainer, "first", &array, &error));
        stored_weight expected = read_weight(trainer, "first", DTYPES[i]);
        assert_memory_equal(weight.bytes, expected.bytes, sizeof weight.bytes);

        /* Bits that are all ones are a NaN in every float, but a plain number as NF4's codes. */
        test_path path = scratch_path("finite");
        trainrt_save_options options = {.size = sizeof options, .requires_finite = 1};
        memset(weight.bytes, 0xff, is_quantized ? FEATURES * FEATURES / 2 : 0);
        assert_ok(trainrt_trainer_write_dlpack(trainer, "first", &array, &error));
        assert_ok(trainrt_trainer_save(trainer, path.text, &options, &error));
        memset(weight.bytes + bytes - 4, 0xff, 4);
        assert_ok(trainrt_trainer_write_dlpack(trainer, "first", &array, &error));
        assert_fails(trainrt_trainer_save(trainer, path.text, &options, &error), TRAINRT_INVALID,
                     "first is not finite");
        trainrt_trainer_destroy(trainer);
    }
}

/* ---- Weights in files ---- */

static void a_weight_in_a_file_trains_as_one_in_memory_under_any_budget(void **state)
{
    (void)state;
    for (size_t i = 0; TEST_DEVICES[i / COUNT_OF(DTYPES)] != NULL; i++) {
        trainrt_dtype dtype = DTYPES[i % COUNT_OF(DTYPES)];
        test_path path = write_weights("weights", dtype);
        recipe tight = tightest(TEST_DEVICES[i / COUNT_OF(DTYPES)], dtype);
        recipe roomy = {.device = tight.device, .trainer = tight.trainer};
        trainrt_trainer *reference = trainer_of(dtype, false, roomy);
        assert_ok(trainrt_trainer_add_to_base(reference, NULL, &error));
        outcome expected = train_briefly(reference);
        for (int is_tight = 0; is_tight < 2; is_tight++) {
            trainrt_trainer *trainer = bound_trainer(path.text, dtype, is_tight ? tight : roomy);
            outcome found = train_briefly(trainer);
            assert_true(outcomes_equal(&found, &expected));
            assert_same_weights(trainer, reference, dtype);
            trainrt_trainer_destroy(trainer);
        }
        trainrt_trainer_destroy(reference);
    }
}

static void a_wrong_binding_is_refused_and_harms_nothing(void **state)
{
    (void)state;
    test_path path = write_weights("weights", TRAINRT_BF16);
    test_path absent = scratch_path("absent");
    test_path folder = scratch_path("");
    const int64_t bytes = weight_bytes(TRAINRT_BF16);
    const struct {
        const char *name;
        trainrt_extent extent;
        const char *words;
    } cases[] = {{"t1", {path.text, 0, bytes}, "not declared `in_file`"},
                 {"fourth", {path.text, 0, bytes}, "no tensor named"},
                 {"first", {path.text, 0, bytes - 2}, "takes 18432 bytes"},
                 {"first", {path.text, 0, INT64_MAX}, "takes 18432 bytes"},
                 {"first", {path.text, -1, bytes}, "offset"},
                 {"first", {path.text, INT64_MAX, bytes}, "offset"},
                 {"first", {NULL, 0, bytes}, "path"},
                 {"first", {path.text, 3 * bytes, bytes}, path.text},
                 {"first", {absent.text, 0, bytes}, "No such file"},
                 {"first", {folder.text, 0, bytes}, "regular file"}};
    trainrt_trainer *trainer = trainer_of(TRAINRT_BF16, true, (recipe){0});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(trainrt_trainer_bind(trainer, cases[i].name, &cases[i].extent, 1, &error),
                     TRAINRT_INVALID, cases[i].words);
    }
    const trainrt_extent extent = {path.text, 0, bytes};
    assert_fails(trainrt_trainer_add_to_base(trainer, "t1", &error), TRAINRT_INVALID,
                 "not a frozen parameter");
    for (int i = 0; i < LAYERS; i++) {
        assert_fails(trainrt_trainer_start(trainer, &error), TRAINRT_INVALID, FROZEN[i]);
        assert_ok(trainrt_trainer_add_to_base(trainer, NULL, &error));
        assert_fails(trainrt_trainer_start(trainer, &error), TRAINRT_INVALID, "trainrt_trainer_bind");
        assert_ok(trainrt_trainer_bind(trainer, FROZEN[i], &extent, 1, &error));
        assert_fails(trainrt_trainer_bind(trainer, FROZEN[i], &extent, 1, &error), TRAINRT_INVALID,
                     "already");
    }
    assert_fails(trainrt_trainer_write(trainer, "first", 0, "ab", 2, &error), TRAINRT_INVALID,
                 "cannot be written");
    assert_ok(trainrt_trainer_start(trainer, &error));
    trainrt_trainer_destroy(trainer);
}

/* ---- Checkpoints ---- */

static void a_checkpoint_leaves_out_files_and_refuses_one_changed_bit_of_them(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(DTYPES); i++) {
        test_path weights = write_weights("weights", DTYPES[i]);
        test_path moved = write_weights("moved", DTYPES[i]);
        recipe tight = tightest("ref", DTYPES[i]);
        trainrt_trainer *saved = bound_trainer(weights.text, DTYPES[i], (recipe){.trainer = tight.trainer});
        train_briefly(saved);
        test_path path = save(saved);
        const int64_t trained_bytes = (int64_t)sizeof(float) * 4 * FEATURES;
        assert_in_range(file_bytes(path.text), 3 * trained_bytes, 3 * trained_bytes + 512);

        trainrt_trainer *resumed = bound_trainer(moved.text, DTYPES[i], tight);
        assert_ok(trainrt_trainer_load(resumed, path.text, &error));
        assert_go_on_alike(saved, resumed);
        trainrt_trainer_destroy(resumed);

        flip_bit(moved.text, HEADER_BYTES + weight_bytes(DTYPES[i]) + 1001);
        trainrt_trainer *other = bound_trainer(moved.text, DTYPES[i], tight);
        assert_fails(trainrt_trainer_load(other, path.text, &error), TRAINRT_INVALID,
                     "another base: the frozen weight second");
        trainrt_trainer_destroy(other);
        trainrt_trainer_destroy(saved);
    }
}

static void a_frozen_weight_is_saved_unless_it_is_in_the_base(void **state)
{
    (void)state;
    const float value = 0.5F;
    const int64_t bytes = weight_bytes(TRAINRT_F32);
    trainrt_trainer *saved = trainer_of(TRAINRT_F32, false, (recipe){0});
    trainrt_trainer *fresh = trainer_of(TRAINRT_F32, false, (recipe){.trainer.seed = 1});
    assert_ok(trainrt_trainer_write(saved, "first", 8, &value, sizeof value, &error));
    test_path path = save(saved);
    assert_int_equal(file_bytes(path.text) / bytes, LAYERS);
    assert_ok(trainrt_trainer_load(fresh, path.text, &error));
    assert_same_weights(saved, fresh, TRAINRT_F32);

    assert_ok(trainrt_trainer_add_to_base(saved, NULL, &error));
    assert_int_equal(file_bytes(save(saved).text) / bytes, 0);
    assert_ok(trainrt_trainer_load(fresh, path.text, &error));
    assert_ok(trainrt_trainer_write(fresh, "third", 0, &value, sizeof value, &error));
    assert_fails(trainrt_trainer_load(fresh, path.text, &error), TRAINRT_INVALID, "the frozen weight third");

    /* A write takes a weight out of the base, and so does a checkpoint with other values for it. */
    assert_ok(trainrt_trainer_write(saved, "third", 4, &value, sizeof value, &error));
    assert_int_equal(file_bytes(save(saved).text) / bytes, 1);
    assert_ok(trainrt_trainer_add_to_base(fresh, NULL, &error));
    assert_ok(trainrt_trainer_load(fresh, path.text, &error));
    assert_same_weights(saved, fresh, TRAINRT_F32);
    assert_int_equal(file_bytes(save(fresh).text) / bytes, 1);
    trainrt_trainer_destroy(saved);
    trainrt_trainer_destroy(fresh);
}

static void saved_weights_are_compared_with_a_file_and_other_dtypes_are_refused(void **state)
{
    (void)state;
    trainrt_trainer *saved = trainer_of(TRAINRT_BF16, false, (recipe){0});
    test_path path = save(saved);
    test_path weights = write_weights("weights", TRAINRT_BF16);
    for (int is_changed = 0; is_changed < 2; is_changed++) {
        trainrt_trainer *bound = bound_trainer(weights.text, TRAINRT_BF16, (recipe){0});
        assert_int_equal(trainrt_trainer_load(bound, path.text, NULL),
                         is_changed ? TRAINRT_INVALID : TRAINRT_OK);
        trainrt_trainer_destroy(bound);
        flip_bit(weights.text, HEADER_BYTES);
    }
    trainrt_trainer *halves = trainer_of(TRAINRT_F16, false, (recipe){0});
    trainrt_trainer *narrow = trainer_of(TRAINRT_BF16, false, (recipe){.trainer.state_dtype = TRAINRT_BF16});
    assert_fails(trainrt_trainer_load(halves, path.text, &error), TRAINRT_INVALID,
                 "has first in bf16, where the trainer has it in f16");
    assert_fails(trainrt_trainer_load(narrow, path.text, &error), TRAINRT_INVALID,
                 "has t1 in f32, where the trainer has it in bf16");
    trainrt_trainer_destroy(saved);
    trainrt_trainer_destroy(halves);
    trainrt_trainer_destroy(narrow);
}

/* Version 1 differs from a checkpoint of f32 tensors without a base only in that it names no dtypes. */
static test_path save_as_version_1(trainrt_trainer *trainer)
{
    static char data[LAYERS * sizeof(stored_weight) + 8 * KIB];
    test_path path = save(trainer);
    checkpoint_reader *reader;
    assert_ok(checkpoint_reader_create(path.text, &reader, &error));
    checkpoint_contents contents = *checkpoint_reader_contents(reader);
    assert_in_range(contents.data_bytes, 1, sizeof data);
    assert_ok(checkpoint_reader_read(reader, data, contents.data_bytes, &error));
    char index[512];
    int64_t bytes = 0;
    for (int64_t at = 0; at < contents.index_bytes; at++) {
        at += strncmp(contents.index + at, "f32 ", 4) == 0 ? 4 : 0;
        index[bytes++] = contents.index[at];
    }
    contents = (checkpoint_contents){1, contents.steps, "", index, bytes, contents.data_bytes};
    checkpoint_writer *writer;
    assert_ok(checkpoint_writer_create(path.text, &contents, &writer, &error));
    assert_ok(checkpoint_writer_append(writer, data, contents.data_bytes, &error));
    assert_ok(checkpoint_writer_commit(writer, &error));
    checkpoint_writer_destroy(writer);
    checkpoint_reader_destroy(reader);
    return path;
}

static void the_widened_weights_of_version_1_are_compared_with_narrow_ones(void **state)
{
    (void)state;
    test_path weights = write_weights("weights", TRAINRT_BF16);
    trainrt_trainer *narrow = bound_trainer(weights.text, TRAINRT_BF16, (recipe){0});
    trainrt_trainer *wide = trainer_of(TRAINRT_F32, false, (recipe){.trainer.seed = 1});
    float values[FEATURES * FEATURES];
    for (int i = 0; i < LAYERS; i++) {
        stored_weight weight = read_weight(narrow, FROZEN[i], TRAINRT_BF16);
        dtype_of(TRAINRT_BF16)->to_f32(weight.bytes, values, COUNT_OF(values));
        assert_ok(trainrt_trainer_write(wide, FROZEN[i], 0, values, sizeof values, &error));
    }
    assert_ok(trainrt_trainer_load(narrow, save_as_version_1(wide).text, &error));
    floats loaded = read_floats(narrow, "t1");
    floats saved = read_floats(wide, "t1");
    assert_true(relative_distance(loaded, saved) == 0);
    free(loaded.values);
    free(saved.values);

    values[COUNT_OF(values) - 1] = nextafterf(values[COUNT_OF(values) - 1], 1);
    assert_ok(trainrt_trainer_write(wide, "third", 0, values, sizeof values, &error));
    assert_fails(trainrt_trainer_load(narrow, save_as_version_1(wide).text, &error), TRAINRT_INVALID,
                 "the frozen weight third");
    trainrt_trainer_destroy(narrow);
    trainrt_trainer_destroy(wide);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_narrow_weight_starts_near_its_f32_values_however_it_is_sliced),
        cmocka_unit_test(what_is_not_written_before_the_start_is_initialized),
        cmocka_unit_test(every_dtype_passes_through_dlpack_and_the_finite_check),
        cmocka_unit_test(a_weight_in_a_file_trains_as_one_in_memory_under_any_budget),
        cmocka_unit_test(a_wrong_binding_is_refused_and_harms_nothing),
        cmocka_unit_test(a_checkpoint_leaves_out_files_and_refuses_one_changed_bit_of_them),
        cmocka_unit_test(a_frozen_weight_is_saved_unless_it_is_in_the_base),
        cmocka_unit_test(saved_weights_are_compared_with_a_file_and_other_dtypes_are_refused),
        cmocka_unit_test(the_widened_weights_of_version_1_are_compared_with_narrow_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
