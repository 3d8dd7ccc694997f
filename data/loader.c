/* Keeps two batches: the one that is being read, and the next, which a worker thread makes meanwhile.
 *
 * A slot holds the first rows of its batch, each as its inputs and then its targets. Whatever a slot lacks is
 * read from the data set directly, which gives the same elements, and the error if making them failed. */
#include "data/loader.h"

#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/thread.h"
#include "data/files/source.h"

#define SLOT_COUNT 2
#define SLOT_BYTES (DATA_LOADER_BYTES / 4)
#define LARGEST_ROW_BYTES (DATA_LOADER_BYTES / 2)

typedef struct {
    data_batch batch;   /* its size is 0 while the slot is unused */
    int64_t rows;       /* that it is to hold */
    int64_t ready_rows; /* these no longer change */
    char *memory;
    data_source *spill; /* for the rows after `memory_rows`; may be NULL */
} batch_slot;

struct data_loader {
    const dataset *data;
    int64_t input_bytes; /* of a row */
    int64_t row_bytes;
    int64_t memory_rows;
    char *spilled_row; /* the worker's */
    pthread_t worker;
    bool has_worker;
    pthread_mutex_t lock; /* guards what follows, but not the slots' rows */
    pthread_cond_t changed;
    batch_slot slots[SLOT_COUNT];
    int current;
    const batch_slot *busy; /* whose next row the worker is making */
    bool pauses;
    bool stops;
};

static trainrt_status make_row(data_loader *loader, const batch_slot *slot, int64_t row)
{
    bool spills = row >= loader->memory_rows;
    char *place = spills ? loader->spilled_row : slot->memory + row * loader->row_bytes;
    int64_t inputs = dataset_element_count(loader->data, DATA_INPUTS);
    int64_t targets = dataset_element_count(loader->data, DATA_TARGETS);
    TRY(dataset_read(loader->data, slot->batch, DATA_INPUTS, row * inputs, inputs, place, NULL));
    TRY(dataset_read(loader->data, slot->batch, DATA_TARGETS, row * targets, targets,
                     place + loader->input_bytes, NULL));
    int64_t offset = (row - loader->memory_rows) * loader->row_bytes;
    return spills ? data_source_write(slot->spill, place, loader->row_bytes, offset, NULL) : TRAINRT_OK;
}

static batch_slot *find_work(data_loader *loader)
{
    for (int i = 0; i < SLOT_COUNT && !loader->pauses; i++) {
        batch_slot *slot = &loader->slots[(loader->current + i) % SLOT_COUNT];
        if (slot->ready_rows < slot->rows) {
            return slot;
        }
    }
    return NULL;
}

static void *work(void *argument)
{
    data_loader *loader = argument;
    pthread_mutex_lock(&loader->lock);
    while (!loader->stops) {
        batch_slot *slot = find_work(loader);
        if (!slot) {
            pthread_cond_wait(&loader->changed, &loader->lock);
            continue;
        }
        loader->busy = slot;
        pthread_mutex_unlock(&loader->lock);
        trainrt_status status = make_row(loader, slot, slot->ready_rows);
        pthread_mutex_lock(&loader->lock);
        if (status == TRAINRT_OK) {
            slot->ready_rows++;
        } else {
            slot->rows = slot->ready_rows;
        }
        loader->busy = NULL;
        pthread_cond_broadcast(&loader->changed);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

static trainrt_status start_worker(data_loader *loader, trainrt_error *error)
{
    int cause = thread_start(&loader->worker, work, loader);
    loader->has_worker = cause == 0;
    if (cause != 0) {
        return FAIL(error, TRAINRT_OUT_OF_MEMORY, "cannot start the thread that loads data: %s",
                    strerror(cause));
    }
    return TRAINRT_OK;
}

static trainrt_status prepare(data_loader *loader, const char *scratch_folder, trainrt_error *error)
{
    loader->input_bytes = dataset_element_count(loader->data, DATA_INPUTS) * DATA_ELEMENT_BYTES;
    loader->row_bytes =
        loader->input_bytes + dataset_element_count(loader->data, DATA_TARGETS) * DATA_ELEMENT_BYTES;
    loader->memory_rows = SLOT_BYTES / loader->row_bytes;
    bool spills = dataset_describe(loader->data)->is_costly && loader->row_bytes <= LARGEST_ROW_BYTES;
    loader->spilled_row = NEW_ARRAY(char, spills ? loader->row_bytes : 0);
    for (int i = 0; i < SLOT_COUNT; i++) {
        batch_slot *slot = &loader->slots[i];
        slot->memory = NEW_ARRAY(char, loader->memory_rows * loader->row_bytes);
        if (!slot->memory || !loader->spilled_row) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        if (spills) {
            TRY(data_source_create_scratch("a batch", scratch_folder, &slot->spill, error));
        }
    }
    return start_worker(loader, error);
}

trainrt_status data_loader_create(const dataset *data, const char *scratch_folder, data_loader **loader,
                                  trainrt_error *error)
{
    *loader = NEW(data_loader);
    if (!*loader) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    **loader =
        (data_loader){.data = data, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    trainrt_status status = prepare(*loader, scratch_folder, error);
    if (status != TRAINRT_OK) {
        data_loader_destroy(*loader);
        *loader = NULL;
    }
    return status;
}

void data_loader_destroy(data_loader *loader)
{
    if (!loader) {
        return;
    }
    if (loader->has_worker) {
        pthread_mutex_lock(&loader->lock);
        loader->stops = true;
        pthread_cond_broadcast(&loader->changed);
        pthread_mutex_unlock(&loader->lock);
        pthread_join(loader->worker, NULL);
    }
    for (int i = 0; i < SLOT_COUNT; i++) {
        memory_free(loader->slots[i].memory);
        data_source_destroy(loader->slots[i].spill);
    }
    pthread_cond_destroy(&loader->changed);
    pthread_mutex_destroy(&loader->lock);
    memory_free(loader->spilled_row);
    memory_free(loader);
}

static bool holds(const batch_slot *slot, data_batch batch)
{
    return slot->batch.split == batch.split && slot->batch.index == batch.index &&
           slot->batch.size == batch.size;
}

/* With the lock held. */
static void assign(data_loader *loader, batch_slot *slot, data_batch batch)
{
    if (holds(slot, batch)) {
        return;
    }
    loader->pauses = true;
    while (loader->busy == slot) {
        pthread_cond_wait(&loader->changed, &loader->lock);
    }
    loader->pauses = false;
    slot->batch = batch;
    slot->rows = slot->spill ? batch.size : size_min(batch.size, loader->memory_rows);
    slot->ready_rows = 0;
    pthread_cond_broadcast(&loader->changed);
}

/* Returns the slot of `batch`, with its first `*rows` rows ready. It lowers `*rows` if it will hold fewer. */
static const batch_slot *await_rows(data_loader *loader, data_batch batch, int64_t *rows)
{
    data_batch next = {batch.split, batch.index + 1, batch.size};
    pthread_mutex_lock(&loader->lock);
    loader->current = holds(&loader->slots[1], batch);
    batch_slot *slot = &loader->slots[loader->current];
    assign(loader, slot, batch);
    assign(loader, &loader->slots[1 - loader->current], next);
    while (slot->ready_rows < size_min(*rows, slot->rows)) {
        pthread_cond_wait(&loader->changed, &loader->lock);
    }
    *rows = size_min(*rows, slot->ready_rows);
    pthread_mutex_unlock(&loader->lock);
    return slot;
}

trainrt_status data_loader_read(data_loader *loader, data_batch batch, data_field field, int64_t first,
                                int64_t count, void *elements, trainrt_error *error)
{
    int64_t row_elements = dataset_element_count(loader->data, field);
    int64_t rows = size_divide_up(first + count, row_elements);
    const batch_slot *slot = await_rows(loader, batch, &rows);
    char *place = elements;
    while (count > 0 && first / row_elements < rows) {
        int64_t row = first / row_elements;
        int64_t taken = size_min(count, row_elements - first % row_elements);
        int64_t bytes = taken * DATA_ELEMENT_BYTES;
        int64_t offset = row * loader->row_bytes + (field == DATA_TARGETS ? loader->input_bytes : 0) +
                         first % row_elements * DATA_ELEMENT_BYTES;
        if (row < loader->memory_rows) {
            memcpy(place, slot->memory + offset, (size_t)bytes);
        } else {
            offset -= loader->memory_rows * loader->row_bytes;
            TRY(data_source_read(slot->spill, place, bytes, offset, error));
        }
        place += bytes;
        first += taken;
        count -= taken;
    }
    return dataset_read(loader->data, batch, field, first, count, place, error);
}
