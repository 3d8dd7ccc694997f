/* Gathers a run's settings, compares them, and turns records into JSON and back. */
#include "job/store/record.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/text.h"
#include "job/store/sampled_hash.h"

/* Release 0.1 wrote no version. */
#define RECORD_VERSION 2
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
static trainrt_status add_model(setting_list *list, const job *work, trainrt_error *error)
{
    model_report report = model_describe(&work->network);
    if (report.folder) {
        uint64_t hash;
        TRY(model_weights_hash(&work->network, &hash, error));
        add(list, "--model", "files with the hash %016" PRIx64, hash);
    } else {
        add(list, "--model", "%s", work->given->model);
    }
    model_setting_report setting;
    for (int32_t index = 0; model_setting_at(&work->network, index, &setting); index++) {
        char key[64];
        snprintf(key, sizeof key, "--set %s", setting.key);
        add(list, key, "%.15g", setting.value);
    }
    add(list, "--lora", "%" PRId64, report.lora_rank);
    return TRAINRT_OK;
}

/* Neither order nor repetition counts. A pattern need not be UTF-8, as JSON must. */
static void add_frozen(setting_list *list, const text_list *patterns)
{
    uint64_t hash = 0;
    for (int32_t i = 0; i < patterns->count; i++) {
        bool is_repeated = false;
        for (int32_t earlier = 0; earlier < i; earlier++) {
            is_repeated |= text_equal(patterns->items[earlier], patterns->items[i]);
        }
        hash += is_repeated ? 0 : XXH3_64bits(patterns->items[i], strlen(patterns->items[i]));
    }
    if (patterns->count > 0) {
        add(list, "--freeze", "patterns with the fingerprint %016" PRIx64, hash);
    }
}

static void add_data(setting_list *list, const job *work)
{
    const dataset_report *data = dataset_describe(work->data);
    add(list, "--batch", "%" PRId64, work->batch_size);
    add(list, "--accumulate", "%" PRId64, work->parts);
    add(list, "--seq", "%" PRId64, data->layout.sequence);
    add(list, "--seed", "%" PRId64, work->given->seed);
    if (work->given->skips_augmentation) {
        add(list, "--no-augment", "given");
    }
    add(list, "--data", "training samples with the fingerprint %016" PRIx64, data->fingerprint);
}

static double number_or(optional_number number, double usual)
{
    return number.is_given ? number.value : usual;
}

/* A default counts as its value, which trainrt.h states, so it may be spelled out at a resume. */
static void add_training(setting_list *list, const job *work)
{
    const options *given = work->given;
    const char *optimizer = given->optimizer ? given->optimizer : "adamw";
    bool is_sgd = text_equal(optimizer, "sgd");
    add(list, "--optimizer", "%s", is_sgd ? "sgd" : "adamw");
    add(list, "--lr", "%.15g", work->learning_rate);
    add(list, "--weight-decay", "%.15g", number_or(given->weight_decay, is_sgd ? 0 : 0.01));
    add(list, "--momentum", "%.15g", number_or(given->momentum, 0.9));
    add(list, "--clip", "%.15g", number_or(given->clip, 0));
    add(list, "--warmup", "%" PRId64, given->warmup_steps);
    add(list, "--schedule", "%s",
        given->schedule && text_equal(given->schedule, "cosine") ? "cosine" : "constant");
    add(list, "--dtype", "%s", given->dtype == TRAINRT_BF16 ? "bf16" : "f32");
    if (given->slice_limit_bytes == TRAINRT_UNLIMITED || given->slice_limit_bytes == 0) {
        add(list, "--slice-limit", "%s", given->slice_limit_bytes == 0 ? "default" : "none");
    } else {
        add(list, "--slice-limit", "%" PRId64, given->slice_limit_bytes);
    }
}

trainrt_status record_device(const job *work, device_text *device, trainrt_error *error)
{
    trainrt_trainer_report report = {.size = sizeof report};
    TRY(trainrt_trainer_describe(work->trainer, &report, error));
    snprintf(device->text, sizeof device->text, "%s (%s%s)", report.device, report.device_description,
             work->given->allows_tf32 ? ", --tf32" : "");
    return TRAINRT_OK;
}

trainrt_status record_settings(const job *work, json_t **settings, trainrt_error *error)
{
    setting_list list = {json_object(), false};
    *settings = list.object;
    TRY(add_model(&list, work, error));
    add_frozen(&list, &work->given->frozen);
    add_training(&list, work);
    add_data(&list, work);
    return list.is_short_of_memory ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static const char *value_in(const json_t *settings, const char *name)
{
    const char *value = json_string_value(json_object_get(settings, name));
    return value ? value : "not given";
}

bool record_number(const run_record *record, const char *name, double *number)
{
    const char *text = value_in(record->settings, name);
    char *end;
    *number = strtod(text, &end);
    return end != text && *end == '\0' && isfinite(*number) && *number >= 0;
}

static void note_difference(char *text, size_t capacity, const char *name, const char *saved,
                            const char *present)
{
    if (!text_equal(saved, present)) {
        text_append(text, capacity, "%s%s was %s, and is now %s", text[0] ? "; " : "", name, saved, present);
    }
}

trainrt_status record_compare(const run_record *saved, const job *work, const json_t *settings,
                              trainrt_error *error)
{
    char sampled_model[64] = "";
    if (saved->is_of_first_release && model_describe(&work->network).folder) {
        uint64_t hash;
        TRY(sampled_hash_of_model(work->given->model, &work->network, &hash, error));
        text_append(sampled_model, sizeof sampled_model, "files with the fingerprint %016" PRIx64, hash);
    }
    char text[768] = "";
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)settings, name, value)
    {
        bool is_sampled = sampled_model[0] && text_equal(name, "--model");
        note_difference(text, sizeof text, name, value_in(saved->settings, name),
                        is_sampled ? sampled_model : value_in(settings, name));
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
                      work->given->out_folder, text)
               : TRAINRT_OK;
}

/* NULL if memory is short. JSON has no number for a loss that is not finite. */
static json_t *pack_test(const test_result *test)
{
    return json_pack("{sI sI so sf}", "step", (json_int_t)test->step, "targets", (json_int_t)test->targets,
                     "loss", isfinite(test->loss) ? json_real(test->loss) : json_null(), "accuracy",
                     test->accuracy);
}

trainrt_status record_to_text(const run_record *record, char **text, trainrt_error *error)
{
    const run_position *position = &record->position;
    char test_fingerprint[32] = "";
    text_append(test_fingerprint, sizeof test_fingerprint, "%016" PRIx64, record->test_fingerprint);
    json_t *test = pack_test(position->doubts_test ? &(test_result){0} : &position->test);
    json_t *initial_test = pack_test(&position->initial_test);
    json_t *document = json_pack(
        "{si sO ss ss sb sI sI sI sf sO sO ss}", "version", RECORD_VERSION, "settings", record->settings,
        "device", record->device, "template_time", record->template_time, "began_in_first_release",
        record->began_in_first_release, "total_steps", (json_int_t)record->total_steps, "metrics_bytes",
        (json_int_t)record->metrics_bytes, "steps", (json_int_t)position->steps, "loss", position->loss,
        "test", test, "initial_test", initial_test, "test_fingerprint", test_fingerprint);
    *text = json_dumps(document, 0);
    json_decref(document);
    json_decref(initial_test);
    json_decref(test);
    return *text ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static bool unpack_test(json_t *object, test_result *test)
{
    json_int_t step;
    json_int_t targets;
    json_t *loss;
    if (json_unpack(object, "{sI sI so sF}", "step", &step, "targets", &targets, "loss", &loss, "accuracy",
                    &test->accuracy) != 0) {
        return false;
    }
    test->step = step;
    test->targets = targets;
    test->loss = json_is_number(loss) ? json_number_value(loss) : NAN;
    return true;
}

/* What release 0.1 did not write. */
static bool unpack_additions(run_record *record)
{
    record->is_of_first_release = !json_object_get(record->document, "version");
    if (record->is_of_first_release) {
        record->template_time = FIRST_RELEASE_TEMPLATE_TIME;
        record->began_in_first_release = true;
        return true;
    }
    int began_in_first_release;
    json_t *initial_test;
    const char *test_fingerprint;
    if (json_unpack(record->document, "{ss sb so ss}", "template_time", &record->template_time,
                    "began_in_first_release", &began_in_first_release, "initial_test", &initial_test,
                    "test_fingerprint", &test_fingerprint) != 0) {
        return false;
    }
    record->began_in_first_release = began_in_first_release;
    record->test_fingerprint = strtoull(test_fingerprint, NULL, 16);
    return unpack_test(initial_test, &record->position.initial_test);
}

static bool unpack(run_record *record)
{
    json_int_t total_steps;
    json_int_t metrics_bytes;
    json_int_t steps;
    json_t *test;
    run_position *position = &record->position;
    if (json_unpack(record->document, "{so ss sI sI sI sF so}", "settings", &record->settings, "device",
                    &record->device, "total_steps", &total_steps, "metrics_bytes", &metrics_bytes, "steps",
                    &steps, "loss", &position->loss, "test", &test) != 0) {
        return false;
    }
    record->total_steps = total_steps;
    record->metrics_bytes = metrics_bytes;
    position->steps = steps;
    return json_is_object(record->settings) && metrics_bytes >= 0 && steps > 0 &&
           unpack_test(test, &position->test) && unpack_additions(record);
}

trainrt_status record_read(const char *path, run_record *record, trainrt_error *error)
{
    *record = (run_record){0};
    char *note = NEW_ARRAY(char, TRAINRT_CHECKPOINT_NOTE_BYTES);
    if (!note) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    json_error_t fault;
    trainrt_status status = trainrt_checkpoint_note(path, note, TRAINRT_CHECKPOINT_NOTE_BYTES, error);
    record->document = json_loads(note, 0, &fault);
    memory_free(note);
    TRY(status);
    if (!record->document && json_error_code(&fault) == json_error_out_of_memory) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return unpack(record)
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID, "the checkpoint %s was not saved by `trainrt train`", path);
}
