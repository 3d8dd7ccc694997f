/* Builds the network, squeezes it onto three tiers, and damages its files. */
#include "tests/runtime/tiered.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/size.h"
#include "base/text.h"
#include "trainrt_files.h"

enum { ROWS = 4, WIDTH = 64, LAYERS = 4, HEADER_BYTES = 21, MOST_DESCRIPTORS = 256 };

static const char *const FROZEN[LAYERS] = {"frozen.0", "frozen.1", "frozen.2", "frozen.3"};
static const trainrt_setting CLIPPED[] = {{"lr", 0.01}, {"clip", 0.5}};

typedef struct {
    trainrt_dtype stored;
    trainrt_dtype computed;
    trainrt_dtype state;
    bool accumulates;
    const char *optimizer;
    int64_t host_bytes; /* too few for its state */
} variant;

static const variant VARIANTS[] = {
    {TRAINRT_F32, TRAINRT_F32, TRAINRT_F32, false, "adamw", 56 * KIB},
    {TRAINRT_BF16, TRAINRT_BF16, TRAINRT_BF16, true, "adamw", 36 * KIB},
    {TRAINRT_F16, TRAINRT_F32, TRAINRT_BF16, false, "sgd", 36 * KIB},
    {TRAINRT_NF4, TRAINRT_BF16, TRAINRT_F32, true, "adamw-8bit", 36 * KIB},
};

static trainrt_graph *new_network(trainrt_dtype stored, bool in_file)
{
    trainrt_graph *g = new_graph();
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(ROWS, WIDTH));
    trainrt_state_options frozen = {sizeof frozen, TRAINRT_NORMAL,  .frozen = 1,
                                    .scale = 0.1,  .dtype = stored, .in_file = in_file};
    for (int i = 0; i < LAYERS; i++) {
        x = APPLY(g, "linear", VALUES(x, parameter(g, SHAPE(WIDTH, WIDTH), 0.1)), NO_SETTINGS);
        x = APPLY(g, "dropout", VALUES(APPLY(g, "gelu", VALUES(x), NO_SETTINGS)),
                  SETTINGS({"probability", 0.1}));
        trainrt_value weight = trainrt_graph_parameter(g, FROZEN[i], SHAPE(WIDTH, WIDTH), &frozen);
        x = APPLY(g, "linear", VALUES(x, weight), NO_SETTINGS);
    }
    trainrt_graph_loss(g, classify(g, x));
    return g;
}

static int64_t weight_bytes(trainrt_dtype stored)
{
    return dtype_storage_bytes(stored, (int64_t)WIDTH * WIDTH);
}

static void write_weights(trainrt_dtype stored)
{
    static char content[HEADER_BYTES + sizeof(float) * LAYERS * WIDTH * WIDTH];
    trainrt_graph *g = new_network(stored, false);
    trainrt_trainer *source = new_trainer(g, (recipe){0});
    int64_t bytes = weight_bytes(stored);
    for (int i = 0; i < LAYERS; i++) {
        assert_ok(
            trainrt_trainer_read(source, FROZEN[i], 0, content + HEADER_BYTES + i * bytes, bytes, &error));
    }
    scratch_file("weights", content, (size_t)(HEADER_BYTES + LAYERS * bytes));
    trainrt_trainer_destroy(source);
    trainrt_graph_destroy(g);
}

/* With a `host_bytes` of 0 nothing is limited. Otherwise the arena has `spare_bytes` more than it must. */
static trainrt_trainer *start_trainer(const tiered_device *how, const variant *kind, int64_t host_bytes,
                                      int64_t spare_bytes)
{
    test_path folder = scratch_path("");
    test_path weights = scratch_path("weights");
    recipe made = {.device = how->options,
                   .trainer = {.optimizer = kind->optimizer,
                               .optimizer_settings = CLIPPED,
                               .optimizer_setting_count = COUNT_OF(CLIPPED),
                               .dtype = kind->computed,
                               .state_dtype = kind->state,
                               .accumulates = kind->accumulates,
                               .evaluates = 1},
                   .planning.disk_budget_bytes = 4 * MIB};
    made.device.swap_folder = folder.text;
    trainrt_graph *g = new_network(kind->stored, true);
    if (host_bytes > 0) {
        made.planning.budget_bytes = smallest_budget(g, made) + spare_bytes;
        made.planning.host_budget_bytes = host_bytes;
    }
    trainrt_trainer *trainer = new_trainer(g, made);
    trainrt_graph_destroy(g);
    int64_t bytes = weight_bytes(kind->stored);
    for (int i = 0; i < LAYERS; i++) {
        trainrt_extent extent = {weights.text, HEADER_BYTES + i * bytes, bytes};
        assert_ok(trainrt_trainer_bind(trainer, FROZEN[i], &extent, 1, &error));
    }
    assert_ok(trainrt_trainer_start(trainer, &error));
    return trainer;
}

static bool copies(const trainrt_trainer *trainer, task_kind kind, bool from_a_weight_file)
{
    const task_list *list = &trainer->training.executor->resolved.list;
    bool found = false;
    for (int32_t i = 0; i < list->task_count; i++) {
        const device_task *task = &list->tasks[i];
        found |= task->kind == kind && is_in_file(task->at[task_kinds[kind].from]) == from_a_weight_file;
    }
    return found;
}

static trainrt_trainer *start_on_three_tiers(const tiered_device *how, const variant *kind, uint64_t seed)
{
    bool is_roomier = seed % 2 == 1;
    int64_t host_bytes = kind->host_bytes + (is_roomier ? 12 * KIB : 0);
    trainrt_trainer *trainer = start_trainer(how, kind, host_bytes, is_roomier ? 4 * KIB : 0);
    /* Weights in 4 bits are so small that a plan may find room for them on the host. */
    require(copies(trainer, TASK_WRITE, false) && copies(trainer, TASK_READ, false) &&
                (copies(trainer, TASK_READ, true) || kind->stored == TRAINRT_NF4),
            "the plan for %s weights leaves out a kind of copy", dtype_name(kind->stored));
    assert_true(trainer->tier_bytes[TIER_HOST] <= host_bytes);
    how->scramble(trainer, seed);
    return trainer;
}

/* Each trainer takes up the checkpoint of the one before, which had other budgets. */
void check_three_tiers_keep_the_bits(const tiered_device *how)
{
    test_path checkpoint = scratch_path("tiered.ckpt");
    for (size_t i = 0; i < COUNT_OF(VARIANTS); i++) {
        write_weights(VARIANTS[i].stored);
        trainrt_trainer *unlimited = start_trainer(how, &VARIANTS[i], 0, 0);
        for (uint64_t round = 0; round < 2; round++) {
            outcome expected = train_briefly(unlimited);
            trainrt_trainer *trainer = start_on_three_tiers(how, &VARIANTS[i], 2 * i + round);
            if (round > 0) {
                assert_ok(trainrt_trainer_load(trainer, checkpoint.text, &error));
            }
            outcome found = train_briefly(trainer);
            require(outcomes_equal(&found, &expected), "%s weights differ in round %d",
                    dtype_name(VARIANTS[i].stored), (int)round);
            assert_ok(trainrt_trainer_save(trainer, checkpoint.text, NULL, &error));
            trainrt_trainer_destroy(trainer);
        }
        assert_int_equal(unlimited->tier_bytes[TIER_DISK], 0);
        trainrt_trainer_destroy(unlimited);
    }
}

/* ---- Faults ---- */

int open_swap_file(void)
{
    char *folder = realpath(scratch_path("").text, NULL);
    require(folder != NULL, "there is no scratch folder");
    int found = -1;
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS && found < 0; descriptor++) {
        char link[40];
        char target[512] = "";
        struct stat status;
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        if (readlink(link, target, sizeof target - 1) > 0 && strncmp(target, folder, strlen(folder)) == 0 &&
            fstat(descriptor, &status) == 0 && status.st_nlink == 0) {
            found = open(link, O_RDWR | O_CLOEXEC);
        }
    }
    free(folder);
    require(found >= 0, "there is no swap file");
    return found;
}

void flip_bit_unnoticed(int descriptor, int64_t offset)
{
    struct stat before;
    unsigned char byte = 0;
    assert_true(fstat(descriptor, &before) == 0 && pread(descriptor, &byte, 1, offset) == 1);
    byte ^= 1;
    assert_true(pwrite(descriptor, &byte, 1, offset) == 1 && fdatasync(descriptor) == 0);
    assert_int_equal(futimens(descriptor, (struct timespec[]){before.st_atim, before.st_mtim}), 0);
}

int64_t cached_bytes(int descriptor, int64_t bytes)
{
    int64_t page_bytes = sysconf(_SC_PAGESIZE);
    int64_t page_count = size_divide_up(bytes, page_bytes);
    unsigned char *present = calloc((size_t)page_count, 1);
    void *pages = mmap(NULL, (size_t)bytes, PROT_READ, MAP_SHARED, descriptor, 0);
    require(present != NULL && pages != MAP_FAILED && mincore(pages, (size_t)bytes, present) == 0,
            "cannot map the file");
    munmap(pages, (size_t)bytes);
    int64_t cached = 0;
    for (int64_t i = 0; i < page_count; i++) {
        cached += (present[i] & 1) * page_bytes;
    }
    free(present);
    return cached;
}

/* It is past its profiled steps, and past the first of its last plan, so a CUDA graph has been captured. */
static trainrt_trainer *settled_trainer(const tiered_device *how)
{
    write_weights(VARIANTS[0].stored);
    bool has_third_tier = !text_equal(how->options.name, "cpu");
    trainrt_trainer *trainer = has_third_tier ? start_on_three_tiers(how, &VARIANTS[0], 0)
                                              : start_trainer(how, &VARIANTS[0], MIB, 0);
    train_briefly(trainer);
    return trainer;
}

static void assert_breaks(trainrt_trainer *trainer, const char *words)
{
    assert_fails(trainrt_trainer_step(trainer, NULL, &error), TRAINRT_IO_ERROR, words);
    assert_fails(trainrt_trainer_save(trainer, scratch_path("never").text, NULL, &error), TRAINRT_IO_ERROR,
                 "failed earlier");
    trainrt_trainer_destroy(trainer);
}

/* The bit is the last of a trained tensor that lies in the file alone. The cpu keeps its inputs in RAM, and
 * its file begins after them. */
void check_a_flipped_byte_in_the_swap_file(const tiered_device *how)
{
    trainrt_trainer *trainer = settled_trainer(how);
    const trainrt_trace *trace = trainrt_trainer_trace(trainer);
    memory_tier tier = link_slowest_tier(&trace->link);
    int64_t last_at = NO_OFFSET;
    for (int32_t i = 0; i < trainer->persistent_count; i++) {
        tensor_location location = trainer->current->resolved.locations[i];
        tensor_location alone = location_in(tier, location.at[tier]);
        if (trace->tensors[i].kind == TRAINRT_OPTIMIZER && memcmp(&location, &alone, sizeof alone) == 0) {
            last_at = location.at[tier] + trace->tensors[i].bytes - 1;
        }
    }
    assert_true(last_at != NO_OFFSET);
    int descriptor = open_swap_file();
    flip_bit_unnoticed(descriptor, last_at - (tier == TIER_HOST ? trainer->input_bytes : 0));
    close(descriptor);
    assert_breaks(trainer, "is corrupt at offset");
}

void check_a_swap_file_that_cannot_be_read(const tiered_device *how)
{
    trainrt_trainer *trainer = settled_trainer(how);
    int descriptor = open_swap_file();
    assert_int_equal(ftruncate(descriptor, 0), 0);
    close(descriptor);
    assert_breaks(trainer, "the swap file in");
}

void check_a_weight_file_that_changes(const tiered_device *how)
{
    static const char *const WORDS[] = {"weights are not what they were", "weights changed during the run",
                                        "weights was cut short during the run"};
    for (size_t damage = 0; damage < COUNT_OF(WORDS); damage++) {
        trainrt_trainer *trainer = settled_trainer(how);
        int descriptor = open(scratch_path("weights").text, O_RDWR | O_CLOEXEC);
        for (int i = 0; i < LAYERS && damage == 0; i++) {
            flip_bit_unnoticed(descriptor, HEADER_BYTES + i * weight_bytes(VARIANTS[0].stored));
        }
        assert_true(damage != 1 || futimens(descriptor, (struct timespec[]){{1, 0}, {1, 0}}) == 0);
        assert_true(damage != 2 || ftruncate(descriptor, HEADER_BYTES) == 0);
        close(descriptor);
        assert_breaks(trainer, WORDS[damage]);
    }
}
