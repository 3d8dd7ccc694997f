/* Feeds batches to the trainer, piece by piece, and weighs their parts by the targets that count. */
#include "job/batches.h"

#include <math.h>
#include <xxhash.h>

#include "base/error.h"
#include "cli/process.h"

static trainrt_status feed_field(job *work, data_batch batch, int64_t part, data_field field,
                                 const char *input, trainrt_error *error)
{
    int64_t elements = work->batch_size * dataset_element_count(work->data, field);
    for (int64_t first = 0; first < elements; first += BATCH_PIECE_ELEMENTS) {
        int64_t count = size_min(elements - first, BATCH_PIECE_ELEMENTS);
        TRY(data_loader_read(work->loader, batch, field, part * elements + first, count, work->piece, error));
        TRY(trainrt_trainer_write(work->trainer, input, first * DATA_ELEMENT_BYTES, work->piece,
                                  count * DATA_ELEMENT_BYTES, error));
    }
    return TRAINRT_OK;
}

static trainrt_status feed(job *work, data_batch batch, int64_t part, trainrt_error *error)
{
    TRY(feed_field(work, batch, part, DATA_INPUTS, MODEL_INPUTS, error));
    return feed_field(work, batch, part, DATA_TARGETS, MODEL_TARGETS, error);
}

/* All parts but the last, which the step takes. */
static trainrt_status accumulate(job *work, data_batch batch, trainrt_error *error)
{
    int64_t all_targets;
    TRY(dataset_count_targets(work->data, batch, 0, batch.size, &all_targets, error));
    for (int64_t part = 0; part + 1 < work->parts; part++) {
        int64_t targets;
        TRY(dataset_count_targets(work->data, batch, part * work->batch_size, work->batch_size, &targets,
                                  error));
        TRY(feed(work, batch, part, error));
        TRY(trainrt_trainer_accumulate(work->trainer, (double)targets / (double)size_max(all_targets, 1),
                                       error));
    }
    return TRAINRT_OK;
}

trainrt_status batches_update(job *work, int64_t index, trainrt_step_report *step, trainrt_error *error)
{
    data_batch batch = {DATA_TRAINING, index, work->batch_size * work->parts};
    if (work->parts > 1) {
        TRY(accumulate(work, batch, error));
    }
    TRY(feed(work, batch, work->parts - 1, error));
    return trainrt_trainer_step(work->trainer, step, error);
}

progress batches_progress(const job *work, const char *label, int64_t steps, int64_t rows)
{
    const sample_layout *layout = &dataset_describe(work->data)->layout;
    if (layout->kind == DATA_TOKENS) {
        return progress_start(label, steps, rows * layout->sequence, "tokens");
    }
    return progress_start(label, steps, rows, "images");
}

typedef struct {
    double loss;
    double correct;
    double count;
} test_totals;

static trainrt_status test_batch(job *work, data_batch batch, test_totals *totals, trainrt_error *error)
{
    float loss;
    float correct;
    float count;
    TRY(feed(work, batch, 0, error));
    TRY(trainrt_trainer_evaluate(work->trainer, error));
    TRY(trainrt_trainer_read(work->trainer, MODEL_LOSS, 0, &loss, sizeof loss, error));
    TRY(trainrt_trainer_read(work->trainer, MODEL_CORRECT, 0, &correct, sizeof correct, error));
    TRY(trainrt_trainer_read(work->trainer, MODEL_COUNT, 0, &count, sizeof count, error));
    totals->loss += count > 0 ? (double)loss * count : 0;
    totals->correct += correct;
    totals->count += count;
    return TRAINRT_OK;
}

trainrt_status batches_test(job *work, test_result *result, trainrt_error *error)
{
    progress bar = batches_progress(work, "test", work->test_batches, work->batch_size);
    bar.is_brief = !work->purpose.evaluates_only;
    test_totals totals = {0};
    for (int64_t index = 0; index < work->test_batches; index++) {
        if (process_is_interrupted()) {
            return TRAINRT_OK;
        }
        TRY(test_batch(work, (data_batch){work->test_split, index, work->batch_size}, &totals, error));
        progress_update(&bar, index + 1, totals.count > 0 ? totals.loss / totals.count : 0);
    }
    if (totals.count == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "the data to evaluate on has no targets, so there is nothing to measure");
    }
    result->targets = (int64_t)totals.count;
    result->loss = totals.loss / totals.count;
    result->accuracy = totals.correct / totals.count;
    return TRAINRT_OK;
}

static trainrt_status hash_field(const job *work, data_batch batch, data_field field, uint64_t *hash,
                                 trainrt_error *error)
{
    int64_t elements = batch.size * dataset_element_count(work->data, field);
    for (int64_t first = 0; first < elements; first += BATCH_PIECE_ELEMENTS) {
        int64_t count = size_min(elements - first, BATCH_PIECE_ELEMENTS);
        TRY(dataset_read(work->data, batch, field, first, count, work->piece, error));
        *hash = XXH3_64bits_withSeed(work->piece, (size_t)count * DATA_ELEMENT_BYTES, *hash);
    }
    return TRAINRT_OK;
}

trainrt_status batches_hash_test(const job *work, uint64_t *hash, trainrt_error *error)
{
    *hash = 0;
    for (int64_t index = 0; index < work->test_batches; index++) {
        data_batch batch = {work->test_split, index, work->batch_size};
        TRY(hash_field(work, batch, DATA_INPUTS, hash, error));
        TRY(hash_field(work, batch, DATA_TARGETS, hash, error));
    }
    return TRAINRT_OK;
}

trainrt_status batches_has_finite_loss(job *work, int64_t index, bool *is_finite, trainrt_error *error)
{
    test_totals totals = {0};
    TRY(test_batch(work, (data_batch){DATA_TRAINING, index, work->batch_size * work->parts}, &totals, error));
    *is_finite = isfinite(totals.loss);
    return TRAINRT_OK;
}

bool batches_is_same_test(const test_result *a, const test_result *b)
{
    return a->step == b->step && a->targets == b->targets && a->accuracy == b->accuracy &&
           (a->loss == b->loss || (!isfinite(a->loss) && !isfinite(b->loss)));
}
