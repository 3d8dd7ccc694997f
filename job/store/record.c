/* Gathers a run's settings, compares them, and turns records into JSON and back. */
#include "job/store/record.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json/reader.h"
#include "base/memory.h"
#include "base/text.h"
#include "job/store/sampled_hash.h"

/* The date that release 0.1 gave every chat template. */
#define FIRST_RELEASE_TEMPLATE_TIME "2024-07-26T00:00:00"

/* Remembers a failure, so that settings are added without checks. */
typedef struct {
    json_t *object;
    bool is_short_of_memory;
} setting_list;

static void add(setting_list *list, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

static void add(setting_list *list, const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    list->is_short_of_memory |= json_object_set_new(list->object, name, json_vsprintf(format, values)) != 0;
    va_end(values);
}

/* By content, so that a folder may be moved or named in another way. */
static trainrt_status add_model(setting_list *list, const job_state *job, trainrt_error *error)
{
    model_report report = model_describe(&job->network);
    if (report.folder) {
        uint64_t hash;
        TRY(model_weights_hash(&job->network, &hash, error));
        add(list, "--model", "files with the hash %016" PRIx64, hash);
    } else {
        add(list, "--model", "%s", job->options->model);
    }
    model_setting_report setting;
    for (int32_t index = 0; model_setting_at(&job->network, index, &setting); index++) {
        char key[64];
        snprintf(key, sizeof key, "--set %s", setting.key);
        add(list, key, "%.15g", setting.value);
    }

    return TRAINRT_OK;
}

static bool is_compared_by_value(const option_row *row)
{
    return row->resume == RESUME_COMPARED || row->resume == RESUME_ADOPTED;
}

/* A default is stored as its value, so a resume may spell it out. */
static void add_options(setting_list *list, const job_state *job)
{
    job_options resolved = job_resolved_options(job);
    const option_row *row;
    for (int32_t index = 0; (row = option_at(index)); index++) {
        value_text value = is_compared_by_value(row) ? options_format(&resolved, row) : (value_text){""};
        if (value.text[0]) {
            list->is_short_of_memory |=
                json_object_set_new(list->object, row->name, json_of_text(value.text)) != 0;
        }
    }
}

trainrt_status record_device(const job_state *job, device_text *device, trainrt_error *error)
{
    trainrt_trainer_report report = {.size = sizeof report};
    TRY(trainrt_trainer_describe(job->trainer, &report, error));
    snprintf(device->text, sizeof device->text, "%s (%s%s)", report.device, report.device_description,
             job->options->allows_tf32 ? ", --tf32" : "");
    return TRAINRT_OK;
}

trainrt_status record_settings(const job_state *job, json_t **settings, trainrt_error *error)
{
    setting_list list = {json_object(), false};
    *settings = list.object;
    TRY(add_model(&list, job, error));
    add_options(&list, job);
    add(&list, "--data", "training samples with the fingerprint %016" PRIx64,
        dataset_describe(job->data)->fingerprint);
    return list.is_short_of_memory ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static const char *value_in(const json_t *settings, const char *name)
{
    const char *value = json_string_value(json_object_get(settings, name));
    return value ? value : "not given";
}

void record_adopt(const run_record *record, const option_row *row, job_options *options)
{
    const char *value = json_string_value(json_object_get(record->settings, row->name));
    if (value) {
        options_parse(options, row, value, NULL);
    }
}

/* Whether the record is from before this option existed, and the job leaves it at its default. */
static bool is_new_default(const run_record *saved, const char *name, const char *present)
{
    const option_row *row = option_find(name);
    if (!row || !is_compared_by_value(row) || json_object_get(saved->settings, name)) {
        return false;
    }
    job_options defaults = options_defaults();
    return text_equal(options_format(&defaults, row).text, present);
}

static void note_difference(char *text, size_t capacity, const char *name, const char *saved,
                            const char *present)
{
    if (!text_equal(saved, present)) {
        text_append(text, capacity, "%s%s was %s, and is now %s", text[0] ? "; " : "", name, saved, present);
    }
}

trainrt_status record_compare(const run_record *saved, const job_state *job, const json_t *settings,
                              trainrt_error *error)
{
    char sampled_model[64] = "";
    if (saved->version == 1 && model_describe(&job->network).folder) {
        uint64_t hash;
        TRY(sampled_hash_of_model(job->options->model, &job->network, &hash, error));
        text_append(sampled_model, sizeof sampled_model, "files with the fingerprint %016" PRIx64, hash);
    }
    char text[768] = "";
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)settings, name, value)
    {
        bool is_sampled = sampled_model[0] && text_equal(name, "--model");
        const char *present = is_sampled ? sampled_model : value_in(settings, name);
        if (!is_new_default(saved, name, present)) {
            note_difference(text, sizeof text, name, value_in(saved->settings, name), present);
        }
    }
    json_object_foreach(saved->settings, name, value)
    {
        if (!json_object_get(settings, name)) {
            note_difference(text, sizeof text, name, value_in(saved->settings, name),
                            value_in(settings, name));
        }
    }
    if (saved->began_in_first_release &&
        !text_equal(value_in(saved->settings, "--data"), value_in(settings, "--data"))) {
        text_append(text, sizeof text,
                    " (trainrt 0.1 began that run, and read some data differently; CHANGELOG.md says what to "
                    "do if the files are the same)");
    }
    return text[0]
               ? FAIL(error, TRAINRT_INVALID,
                      "--resume: this is not the run that was saved in %s: %s. Repeat that run's flags and "
                      "files, or choose another --out",
                      job->options->out_folder, text)
               : TRAINRT_OK;
}

/* NULL if memory is short. JSON has no number for a loss that is not finite. */
static json_t *pack_evaluation(const evaluation *validation)
{
    return json_pack("{sI sI so sf}", "step", (json_int_t)validation->step, "targets",
                     (json_int_t)validation->targets, "loss",
                     isfinite(validation->loss) ? json_real(validation->loss) : json_null(), "accuracy",
                     validation->accuracy);
}

trainrt_status record_write(const run_record *record, byte_list *text, trainrt_error *error)
{
    const run_position *position = &record->position;
    char validation_fingerprint[32] = "";
    text_append(validation_fingerprint, sizeof validation_fingerprint, "%016" PRIx64,
                record->validation_fingerprint);
    json_t *validation =
        pack_evaluation(position->repeats_validation ? &(evaluation){0} : &position->validation);
    json_t *initial_validation = pack_evaluation(&position->initial_validation);
    json_t *document = json_pack(
        "{si sO ss ss sb sI sI sI sf sO sO ss}", "version", RECORD_VERSION, "settings", record->settings,
        "device", record->device, "template_time", record->template_time, "began_in_first_release",
        record->began_in_first_release, "total_steps", (json_int_t)record->total_steps, "metrics_bytes",
        (json_int_t)record->metrics_bytes, "steps", (json_int_t)position->steps, "loss", position->loss,
        "test", validation, "initial_test", initial_validation, "test_fingerprint", validation_fingerprint);
    trainrt_status status = json_write_tree(text, document, 0, error);
    json_decref(document);
    json_decref(initial_validation);
    json_decref(validation);
    return status;
}

static bool unpack_evaluation(json_t *object, evaluation *validation)
{
    json_int_t step;
    json_int_t targets;
    json_t *loss;
    if (json_unpack(object, "{sI sI so sF}", "step", &step, "targets", &targets, "loss", &loss, "accuracy",
                    &validation->accuracy) != 0) {
        return false;
    }
    validation->step = step;
    validation->targets = targets;
    validation->loss = json_is_number(loss) ? json_number_value(loss) : NAN;
    return true;
}

/* Reads what version 2 added. Version 1 has no such keys, not even "version". */
static bool unpack_additions(run_record *record)
{
    record->version = json_object_get(record->document, "version") ? RECORD_VERSION : 1;
    if (record->version == 1) {
        record->template_time = FIRST_RELEASE_TEMPLATE_TIME;
        record->began_in_first_release = true;
        return true;
    }
    int began_in_first_release;
    json_t *initial_validation;
    const char *validation_fingerprint;
    if (json_unpack(record->document, "{ss sb so ss}", "template_time", &record->template_time,
                    "began_in_first_release", &began_in_first_release, "initial_test", &initial_validation,
                    "test_fingerprint", &validation_fingerprint) != 0) {
        return false;
    }
    record->began_in_first_release = began_in_first_release;
    record->validation_fingerprint = strtoull(validation_fingerprint, NULL, 16);
    return unpack_evaluation(initial_validation, &record->position.initial_validation);
}

static bool unpack(run_record *record)
{
    json_int_t total_steps;
    json_int_t metrics_bytes;
    json_int_t steps;
    json_t *validation;
    run_position *position = &record->position;
    if (json_unpack(record->document, "{so ss sI sI sI sF so}", "settings", &record->settings, "device",
                    &record->device, "total_steps", &total_steps, "metrics_bytes", &metrics_bytes, "steps",
                    &steps, "loss", &position->loss, "test", &validation) != 0) {
        return false;
    }
    record->total_steps = total_steps;
    record->metrics_bytes = metrics_bytes;
    position->steps = steps;
    return json_is_object(record->settings) && metrics_bytes >= 0 && steps > 0 &&
           unpack_evaluation(validation, &position->validation) && unpack_additions(record);
}

trainrt_status record_read(const char *path, run_record *record, trainrt_error *error)
{
    *record = (run_record){0};
    char *note = NEW_ARRAY(char, TRAINRT_CHECKPOINT_NOTE_BYTES);
    if (!note) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = trainrt_checkpoint_note(path, note, TRAINRT_CHECKPOINT_NOTE_BYTES, error);
    /* A note that is not JSON leaves no document, which `unpack` refuses. */
    if (status == TRAINRT_OK &&
        json_read_text(span_of_text(note), NULL, NULL, &record->document, error) == TRAINRT_OUT_OF_MEMORY) {
        status = TRAINRT_OUT_OF_MEMORY;
    }
    memory_free(note);
    TRY(status);
    return unpack(record)
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID, "the checkpoint %s was not saved by `trainrt train`", path);
}
