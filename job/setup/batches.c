/* Feeds batches to the trainer, piece by piece, and weighs micro-batches by the targets that count. */
#include "job/setup/batches.h"

#include <math.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/error.h"

static trainrt_status feed_field(job_state *job, data_batch batch, int64_t micro_batch, data_field field,
                                 const char *input, trainrt_error *error)
{
    int64_t elements = job->batch_size * dataset_element_count(job->data, field);
    for (int64_t first = 0; first < elements; first += BATCH_PIECE_ELEMENTS) {
        int64_t count = size_min(elements - first, BATCH_PIECE_ELEMENTS);
        TRY(data_loader_read(job->loader, batch, field, micro_batch * elements + first, count, job->piece,
                             error));
        TRY(trainrt_trainer_write(job->trainer, input, first * DATA_ELEMENT_BYTES, job->piece,
                                  count * DATA_ELEMENT_BYTES, error));
    }
    return TRAINRT_OK;
}

static trainrt_status feed(job_state *job, data_batch batch, int64_t micro_batch, trainrt_error *error)
{
    TRY(feed_field(job, batch, micro_batch, DATA_INPUTS, MODEL_INPUTS, error));
    return feed_field(job, batch, micro_batch, DATA_TARGETS, MODEL_TARGETS, error);
}

/* Takes all micro-batches but the last, which goes with the step itself. */
static trainrt_status accumulate(job_state *job, data_batch batch, trainrt_error *error)
{
    int64_t all_targets;
    TRY(dataset_count_targets(job->data, batch, 0, batch.size, &all_targets, error));
    for (int64_t micro_batch = 0; micro_batch + 1 < job->micro_batches; micro_batch++) {
        int64_t targets;
        TRY(dataset_count_targets(job->data, batch, micro_batch * job->batch_size, job->batch_size, &targets,
                                  error));
        TRY(feed(job, batch, micro_batch, error));
        TRY(trainrt_trainer_accumulate(job->trainer, (double)targets / (double)size_max(all_targets, 1),
                                       error));
    }
    return TRAINRT_OK;
}

trainrt_status batches_update(job_state *job, int64_t index, trainrt_step_report *step, trainrt_error *error)
{
    data_batch batch = {DATA_TRAINING, index, job->batch_size * job->micro_batches};
    if (job->micro_batches > 1) {
        TRY(accumulate(job, batch, error));
    }
    TRY(feed(job, batch, job->micro_batches - 1, error));
    return trainrt_trainer_step(job->trainer, step, error);
}

trainrt_status batches_send_progress(const job_state *job, batch_progress progress, trainrt_error *error)
{
    if (job->purpose.is_quiet) {
        return TRAINRT_OK;
    }
    const sample_layout *layout = &dataset_describe(job->data)->layout;
    bool counts_tokens = layout->kind == DATA_TOKENS;
    trainrt_fields fields = {.count = 0};
    fields_add_text(&fields, "stage", progress.stage);
    fields_add_integer(&fields, "done", progress.done);
    fields_add_integer(&fields, "total", progress.total);
    fields_add_number(&fields, "loss", progress.loss);
    fields_add_number(&fields, "seconds", progress.seconds);
    fields_add_integer(&fields, "units", progress.samples * (counts_tokens ? layout->sequence : 1));
    fields_add_text(&fields, "unit", counts_tokens ? "tokens" : "images");
    return events_send(job->events, "progress", NULL, &fields, error);
}

typedef struct {
    double loss;
    double correct;
    double count;
} evaluation_totals;

static trainrt_status evaluate_batch(job_state *job, data_batch batch, evaluation_totals *totals,
                                     trainrt_error *error)
{
    float loss;
    float correct;
    float count;
    TRY(feed(job, batch, 0, error));
    TRY(trainrt_trainer_evaluate(job->trainer, error));
    TRY(trainrt_trainer_read(job->trainer, MODEL_LOSS, 0, &loss, sizeof loss, error));
    TRY(trainrt_trainer_read(job->trainer, MODEL_CORRECT, 0, &correct, sizeof correct, error));
    TRY(trainrt_trainer_read(job->trainer, MODEL_COUNT, 0, &count, sizeof count, error));
    totals->loss += count > 0 ? (double)loss * count : 0;
    totals->correct += correct;
    totals->count += count;
    return TRAINRT_OK;
}

trainrt_status batches_evaluate(job_state *job, evaluation *result, trainrt_error *error)
{
    evaluation_totals totals = {0};
    for (int64_t index = 0; index < job->validation_batches; index++) {
        if (events_is_stopped(job->events)) {
            return TRAINRT_OK;
        }
        double start_seconds = clock_seconds();
        TRY(evaluate_batch(job, (data_batch){job->validation_split, index, job->batch_size}, &totals, error));
        double loss = totals.count > 0 ? totals.loss / totals.count : 0;
        batch_progress progress = {"test", index + 1,       job->validation_batches,
                                   loss,   job->batch_size, clock_seconds() - start_seconds};
        TRY(batches_send_progress(job, progress, error));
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

static trainrt_status hash_field(const job_state *job, data_batch batch, data_field field, uint64_t *hash,
                                 trainrt_error *error)
{
    int64_t elements = batch.size * dataset_element_count(job->data, field);
    for (int64_t first = 0; first < elements; first += BATCH_PIECE_ELEMENTS) {
        int64_t count = size_min(elements - first, BATCH_PIECE_ELEMENTS);
        TRY(dataset_read(job->data, batch, field, first, count, job->piece, error));
        *hash = XXH3_64bits_withSeed(job->piece, (size_t)count * DATA_ELEMENT_BYTES, *hash);
    }
    return TRAINRT_OK;
}

trainrt_status batches_hash_validation(const job_state *job, uint64_t *hash, trainrt_error *error)
{
    *hash = 0;
    for (int64_t index = 0; index < job->validation_batches; index++) {
        data_batch batch = {job->validation_split, index, job->batch_size};
        TRY(hash_field(job, batch, DATA_INPUTS, hash, error));
        TRY(hash_field(job, batch, DATA_TARGETS, hash, error));
    }
    return TRAINRT_OK;
}

trainrt_status batches_has_finite_loss(job_state *job, int64_t index, bool *is_finite, trainrt_error *error)
{
    evaluation_totals totals = {0};
    TRY(evaluate_batch(job, (data_batch){DATA_TRAINING, index, job->batch_size * job->micro_batches}, &totals,
                       error));
    *is_finite = isfinite(totals.loss);
    return TRAINRT_OK;
}

bool evaluations_are_equal(const evaluation *a, const evaluation *b)
{
    return a->step == b->step && a->targets == b->targets && a->accuracy == b->accuracy &&
           (a->loss == b->loss || (!isfinite(a->loss) && !isfinite(b->loss)));
}

evaluation_text evaluation_format(const job_state *job, const evaluation *result)
{
    evaluation_text line = {""};
    LINE_APPEND(line, "loss %.4f, accuracy %.2f%%", result->loss, 100 * result->accuracy);
    if (model_reads_tokens(&job->network)) {
        LINE_APPEND(line, ", perplexity %.5g", exp(result->loss));
    }
    return line;
}

void evaluation_add_fields(const job_state *job, const evaluation *result, trainrt_fields *fields)
{
    fields_add_number(fields, "loss", result->loss);
    fields_add_number(fields, "accuracy", result->accuracy);
    if (model_reads_tokens(&job->network)) {
        fields_add_number(fields, "perplexity", exp(result->loss));
    }
}
