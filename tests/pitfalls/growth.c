/* A long run holds no more at its end than near its start. The counts are the whole process's, so they take
 * in the libraries too. */
#include <dirent.h>
#include <malloc.h>
#include <unistd.h>

#include "base/size.h"
#include "data/loader.h"
#include "tests/data/samples.h"
#include "tests/runtime/support.h"

enum { STEPS = 10000, EARLY_STEP = 1000, TEST_INTERVAL = 4, SAVE_INTERVAL = 100, PROFILE_INTERVAL = 500 };
enum { BATCH = 16, WIDTH = 64 };

/* NOLINTBEGIN(bugprone-reserved-identifier): the allocators choose these names. */
extern size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));
extern int mallctl(const char *name, void *value, size_t *bytes, void *new_value, size_t new_bytes)
    __attribute__((weak));
/* jemalloc would count what its threads keep for later as in use. */
__attribute__((visibility("default"))) const char *malloc_conf = "tcache:false";

static int64_t heap_bytes(void)
{
    if (__sanitizer_get_current_allocated_bytes != NULL) {
        return (int64_t)__sanitizer_get_current_allocated_bytes();
    }
    if (mallctl == NULL) {
        struct mallinfo2 counts = mallinfo2();
        return (int64_t)(counts.uordblks + counts.hblkhd);
    }
    uint64_t refresh = 1;
    size_t bytes = 0;
    assert_int_equal(mallctl("epoch", NULL, NULL, &refresh, sizeof refresh), 0);
    assert_int_equal(mallctl("stats.allocated", &bytes, &(size_t){sizeof bytes}, NULL, 0), 0);
    return (int64_t)bytes;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int64_t entries_of(const char *path)
{
    DIR *folder = opendir(path);
    require(folder != NULL, "cannot list %s", path);
    int64_t count = 0;
    while (readdir(folder) != NULL) {
        count++;
    }
    closedir(folder);
    return count;
}

typedef struct {
    int64_t heap_bytes;
    int64_t descriptors;
    int64_t threads;
    int64_t files;
} holdings;

static holdings count_holdings(void)
{
    return (holdings){heap_bytes(), entries_of("/proc/self/fd"), entries_of("/proc/self/task"),
                      entries_of(scratch_path("").text)};
}

/* The images are "t0", and the labels "labels". */
static trainrt_trainer *small_trainer(void)
{
    trainrt_graph *g = new_graph();
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(BATCH, SAMPLE_PIXELS));
    x = APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(WIDTH, SAMPLE_PIXELS), 0.1)), NO_SETTINGS);
    x = APPLY(g, "dropout", VALUES(x), SETTINGS({"probability", 0.1}));
    trainrt_value labels = trainrt_graph_input(g, "labels", TRAINRT_I32, SHAPE(BATCH));
    trainrt_graph_loss(g, APPLY(g, "cross_entropy", VALUES(x, labels), NO_SETTINGS));
    /* Swapping to RAM spares the test the disk's latency. */
    const char *swap_folder = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : NULL;
    recipe how = {.device = {.name = "cpu", .threads = 2, .swap_folder = swap_folder},
                  .planning = {.policy = "swap"},
                  .trainer = {.optimizer = "sgd", .evaluates = 1}};
    how.planning.budget_bytes = smallest_budget(g, how);
    trainrt_trainer *trainer = new_trainer(g, how);
    trainrt_graph_destroy(g);
    return trainer;
}

static void load_batch(trainrt_trainer *trainer, data_loader *loader, data_split split, int64_t index)
{
    float pixels[BATCH * SAMPLE_PIXELS];
    int32_t labels[BATCH];
    data_batch batch = {split, index, BATCH};
    assert_ok(data_loader_read(loader, batch, DATA_INPUTS, 0, COUNT_OF(pixels), pixels, &error));
    assert_ok(data_loader_read(loader, batch, DATA_TARGETS, 0, COUNT_OF(labels), labels, &error));
    assert_ok(trainrt_trainer_write(trainer, "t0", 0, pixels, sizeof pixels, &error));
    assert_ok(trainrt_trainer_write(trainer, "labels", 0, labels, sizeof labels, &error));
}

static void train_until(trainrt_trainer *trainer, data_loader *loader, int64_t steps)
{
    while (trainer->steps < steps) {
        if (trainer->steps % PROFILE_INTERVAL == 0) {
            trainer->timed_steps = 0; /* as when times drift */
        }
        load_batch(trainer, loader, DATA_TRAINING, trainer->steps);
        step(trainer);
        if (trainer->steps % TEST_INTERVAL == 0) {
            load_batch(trainer, loader, DATA_TEST, 0);
            assert_ok(trainrt_trainer_evaluate(trainer, &error));
        }
        if (trainer->steps % SAVE_INTERVAL == 0) {
            test_path path = scratch_path("checkpoint");
            assert_ok(trainrt_trainer_save(trainer, path.text, NULL, &error));
        }
    }
}

static void memory_stays_flat_over_ten_thousand_steps(void **state)
{
    (void)state;
    test_path folder = write_idx_folder("digits", (idx_sample){.training_images = 200, .test_images = BATCH});
    dataset *data = open_data(options_for_images(folder.text));
    data_loader *loader;
    assert_ok(data_loader_create(data, NULL, &loader, &error));
    trainrt_trainer *trainer = small_trainer();

    train_until(trainer, loader, EARLY_STEP);
    holdings early = count_holdings();
    train_until(trainer, loader, STEPS);
    holdings late = count_holdings();

    assert_true(trainer->training.plan->cost.copied_bytes[TASK_OUT] > 0);
    /* Plans differ a little in size. This is less than a byte for each step. */
    assert_in_range(late.heap_bytes, 1, early.heap_bytes + 8 * KIB);
    assert_int_equal(late.descriptors, early.descriptors);
    assert_int_equal(late.threads, early.threads);
    assert_int_equal(late.files, early.files);
    trainrt_trainer_destroy(trainer);
    data_loader_destroy(loader);
    dataset_destroy(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(memory_stays_flat_over_ten_thousand_steps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
