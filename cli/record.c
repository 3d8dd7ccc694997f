/* Gathers a run's settings, compares them, and turns records into JSON and back. */
#include "cli/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/files.h"

#define FINGERPRINTED_FILES "@(config.json|adapter_config.json|*.safetensors)"
#define SAMPLES_OF_A_FILE 16
#define SAMPLE_BYTES (16 * KIB)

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

/* Weights can be too large to read for this alone, but two trained models differ in any sample. */
static int hash_samples(int descriptor, uint64_t *hash)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0) {
        return errno;
    }
    char sample[SAMPLE_BYTES];
    int64_t stride_bytes = size_max(file.st_size / SAMPLES_OF_A_FILE, SAMPLE_BYTES);
    for (int64_t offset = 0; offset < file.st_size; offset += stride_bytes) {
        int64_t bytes = size_min(file.st_size - offset, SAMPLE_BYTES);
        int cause = file_read_at(descriptor, sample, bytes, offset);
        if (cause != 0) {
            return cause;
        }
        *hash = XXH3_64bits_withSeed(sample, (size_t)bytes, *hash);
    }
    return 0;
}

static trainrt_status hash_file(const char *path, const char *name, void *hash, trainrt_error *error)
{
    (void)name;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int cause = descriptor < 0 ? errno : hash_samples(descriptor, hash);
    if (descriptor >= 0) {
        close(descriptor);
    }
    return cause == 0 ? TRAINRT_OK
                      : FAIL(error, file_status_of(cause), "cannot read %s: %s", path, strerror(cause));
}

/* By content, so that a folder may be moved or named in another way. */
static trainrt_status add_model(setting_list *list, const job *work, trainrt_error *error)
{
    const char *name = work->given->model;
    model_report report = model_describe(&work->network);
    uint64_t hash = 0;
    if (!report.folder) {
        add(list, "--model", "%s", name);
    } else if (!report.has_weights) {
        TRY(hash_file(name, name, &hash, error));
    } else {
        TRY(files_visit(path_exists(name) ? name : report.folder, FINGERPRINTED_FILES, hash_file, &hash,
                        error));
    }
    if (report.folder) {
        add(list, "--model", "files with the fingerprint %016" PRIx64, hash);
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
static void add_training(setting_list *list, const options *given)
{
    const char *optimizer = given->optimizer ? given->optimizer : "adamw";
    bool is_sgd = text_equal(optimizer, "sgd");
    add(list, "--optimizer", "%s", is_sgd ? "sgd" : "adamw");
    add(list, "--lr", "%.15g", number_or(given->learning_rate, 1e-3));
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

trainrt_status record_settings(const job *work, json_t **settings, trainrt_error *error)
{
    setting_list list = {json_object(), false};
    *settings = list.object;
    TRY(add_model(&list, work, error));
    add_frozen(&list, &work->given->frozen);
    add_training(&list, work->given);
    add_data(&list, work);
    return list.is_short_of_memory ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static const char *value_in(const json_t *settings, const char *name)
{
    const char *value = json_string_value(json_object_get(settings, name));
    return value ? value : "not given";
}

static void note_difference(char *text, size_t capacity, const json_t *saved, const json_t *present,
                            const char *name)
{
    if (!text_equal(value_in(saved, name), value_in(present, name))) {
        text_append(text, capacity, "%s%s was %s, and is now %s", text[0] ? "; " : "", name,
                    value_in(saved, name), value_in(present, name));
    }
}

trainrt_status record_compare(const json_t *saved, const json_t *present, trainrt_error *error)
{
    char text[768] = "";
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)present, name, value)
    {
        note_difference(text, sizeof text, saved, present, name);
    }
    json_object_foreach((json_t *)saved, name, value)
    {
        if (!json_object_get(present, name)) {
            note_difference(text, sizeof text, saved, present, name);
        }
    }
    return text[0]
               ? FAIL(error, TRAINRT_INVALID,
                      "--resume: this is not the run that was saved: %s. Repeat that run's flags, or choose "
                      "another --out",
                      text)
               : TRAINRT_OK;
}

trainrt_status record_to_text(const run_record *record, char **text, trainrt_error *error)
{
    const run_position *position = &record->position;
    /* JSON has no number for a loss that is not finite; such a test is simply made again. */
    test_result test = isfinite(position->test.loss) ? position->test : (test_result){0};
    json_t *document = json_pack(
        "{sO ss sI sI sI sf s{sI sI sf sf}}", "settings", record->settings, "device", record->device,
        "total_steps", (json_int_t)record->total_steps, "metrics_bytes", (json_int_t)record->metrics_bytes,
        "steps", (json_int_t)position->steps, "loss", position->loss, "test", "step", (json_int_t)test.step,
        "targets", (json_int_t)test.targets, "loss", test.loss, "accuracy", test.accuracy);
    *text = json_dumps(document, 0);
    json_decref(document);
    return *text ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static bool unpack(run_record *record)
{
    json_int_t total_steps;
    json_int_t metrics_bytes;
    json_int_t steps;
    json_int_t test_step;
    json_int_t targets;
    run_position *position = &record->position;
    if (json_unpack(record->document, "{so ss sI sI sI sF s{sI sI sF sF}}", "settings", &record->settings,
                    "device", &record->device, "total_steps", &total_steps, "metrics_bytes", &metrics_bytes,
                    "steps", &steps, "loss", &position->loss, "test", "step", &test_step, "targets", &targets,
                    "loss", &position->test.loss, "accuracy", &position->test.accuracy) != 0) {
        return false;
    }
    record->total_steps = total_steps;
    record->metrics_bytes = metrics_bytes;
    position->steps = steps;
    position->test.step = test_step;
    position->test.targets = targets;
    return json_is_object(record->settings) && metrics_bytes >= 0 && steps > 0;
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
