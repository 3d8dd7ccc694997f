/* Opens, trains and exports tiny models for tests. */
#include "tests/models/support.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "models/safetensors/pieces.h"
#include "models/state.h"
#include "planner/format/trace.h"

#define LEARNING_RATE 0.003

static char log_text[4096];

static void keep_message(void *context, trainrt_log_level level, const char *message)
{
    (void)level;
    text_append(context, sizeof log_text, "%s\n", message);
}

const char *logged(void)
{
    return log_text;
}

model open_model(const char *name, const char *assignments)
{
    log_text[0] = '\0';
    model network;
    assert_ok(model_open(name, keep_message, log_text, &network, &error));
    while (*assignments) {
        char assignment[64];
        size_t length = strcspn(assignments, " ");
        snprintf(assignment, sizeof assignment, "%.*s", (int)length, assignments);
        assert_ok(model_set(&network, assignment, &error));
        assignments += length + (assignments[length] == ' ');
    }
    return network;
}

model with_lora(test_path folder)
{
    model network = open_model(folder.text, "");
    assert_ok(model_use_lora(&network, 2, &error));
    return network;
}

static trainrt_tensor_report tensor_at(const trainrt_trainer *trainer, int32_t index)
{
    trainrt_tensor_report report = {.size = sizeof report};
    assert_ok(trainrt_trainer_tensor(trainer, index, &report, &error));
    return report;
}

trainrt_tensor_report find_tensor(const trainrt_trainer *trainer, const char *name)
{
    for (int32_t index = 0;; index++) {
        require(index < trainrt_trainer_tensor_count(trainer), "there is no tensor %s", name);
        if (text_equal(tensor_at(trainer, index).name, name)) {
            return tensor_at(trainer, index);
        }
    }
}

bool lies_in_file(const trainrt_trainer *trainer, const char *name)
{
    const trainrt_trace *trace = trainrt_trainer_trace(trainer);
    for (int32_t index = 0;; index++) {
        require(index < trace->tensor_count, "the trace has no tensor %s", name);
        if (text_equal(trace->tensors[index].name, name)) {
            return trace->tensors[index].in_file;
        }
    }
}

static void write_input(trainrt_trainer *trainer, const char *name, int64_t id_limit, uint64_t seed)
{
    trainrt_tensor_report report = find_tensor(trainer, name);
    random_stream random = random_start(seed);
    union {
        float pixel;
        int32_t id;
    } *elements = memory_allocate(report.bytes, 1);
    require(elements, "out of memory");
    for (size_t i = 0; i < (size_t)report.bytes / sizeof *elements; i++) {
        if (report.dtype == TRAINRT_F32) {
            elements[i].pixel = (float)(2 * random_unit(&random) - 1);
        } else {
            elements[i].id = (int32_t)random_below(&random, id_limit);
        }
    }
    assert_ok(trainrt_trainer_write(trainer, name, 0, elements, report.bytes, &error));
    memory_free(elements);
}

trainrt_trainer *trainer_without_inputs(const model *network, trainrt_trainer_options options,
                                        const char *device)
{
    trainrt_graph *graph;
    assert_ok(model_build(network, BATCH, SEQUENCE, &graph, &error));
    trainrt_device_options place = {.size = sizeof place, .name = device, .threads = 1};
    trainrt_plan_options planning = {
        .size = sizeof planning, .budget_bytes = TRAINRT_UNLIMITED, .host_budget_bytes = TRAINRT_UNLIMITED};
    options.size = sizeof options;
    options.device = &place;
    options.planning = &planning;
    options.optimizer = "adamw";
    options.optimizer_settings = &(trainrt_setting){"lr", LEARNING_RATE};
    options.optimizer_setting_count = 1;
    trainrt_trainer *trainer;
    assert_ok(trainrt_trainer_create(graph, &options, &trainer, &error));
    trainrt_graph_destroy(graph);
    assert_ok(model_bind(network, trainer, &error));
    return trainer;
}

trainrt_trainer *trainer_with(const model *network, trainrt_trainer_options options, const char *device)
{
    trainrt_trainer *trainer = trainer_without_inputs(network, options, device);
    int64_t id_limit = model_reads_tokens(network) ? network->settings.vocabulary : network->settings.classes;
    write_input(trainer, MODEL_INPUTS, id_limit, 1);
    write_input(trainer, MODEL_TARGETS, id_limit, 2);
    return trainer;
}

trainrt_trainer *trainer_on(const model *network, const char *device)
{
    return trainer_with(network, (trainrt_trainer_options){.evaluates = 1}, device);
}

trainrt_trainer *trainer_of(const model *network)
{
    trainrt_trainer *trainer = trainer_on(network, "ref");
    assert_ok(model_load(network, trainer, &error));
    return trainer;
}

double train(trainrt_trainer *trainer, int steps)
{
    trainrt_step_report report = {.size = sizeof report};
    for (int step = 0; step < steps; step++) {
        assert_ok(trainrt_trainer_step(trainer, &report, &error));
    }
    return report.loss;
}

float evaluate(trainrt_trainer *trainer)
{
    assert_ok(trainrt_trainer_evaluate(trainer, &error));
    return element_of(trainer, MODEL_LOSS, 0);
}

float stored_loss(test_path folder)
{
    model network = open_model(folder.text, "");
    trainrt_trainer *trainer = trainer_of(&network);
    float loss = evaluate(trainer);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return loss;
}

tensor_copy read_tensor(trainrt_trainer *trainer, const char *name)
{
    trainrt_tensor_report report = find_tensor(trainer, name);
    int64_t count = shape_elements(&report.shape);
    tensor_copy copy = {report.shape, count, NEW_ARRAY(float, count)};
    require(copy.values, "out of memory");
    assert_ok(state_read_floats(trainer, name, 0, count, copy.values, &error));
    return copy;
}

float element_of(trainrt_trainer *trainer, const char *name, int64_t index)
{
    float element;
    assert_ok(state_read_floats(trainer, name, index, 1, &element, &error));
    return element;
}

bool is_same_tensor(trainrt_trainer *a, trainrt_trainer *b, const char *name)
{
    tensor_copy left = read_tensor(a, name);
    tensor_copy right = read_tensor(b, name);
    bool is_same = left.count == right.count;
    for (int64_t i = 0; is_same && i < left.count; i++) {
        is_same = left.values[i] == right.values[i];
    }
    memory_free(left.values);
    memory_free(right.values);
    return is_same;
}

void assert_same_weights(trainrt_trainer *a, trainrt_trainer *b)
{
    for (int32_t index = 0; index < trainrt_trainer_tensor_count(a); index++) {
        trainrt_tensor_report report = tensor_at(a, index);
        if (report.kind == TRAINRT_PARAMETER || report.kind == TRAINRT_BUFFER) {
            require(is_same_tensor(a, b, report.name), "%s differs", report.name);
        }
    }
}

test_path new_folder(void)
{
    test_path folder = scratch_path("folder-XXXXXX");
    assert_non_null(mkdtemp(folder.text));
    return folder;
}

test_path path_in(test_path folder, const char *name)
{
    text_append(folder.text, sizeof folder.text, "/%s", name);
    return folder;
}

test_path make_folder(test_path parent, const char *name)
{
    test_path folder = path_in(parent, name);
    assert_true(mkdir(folder.text, 0777) == 0 || errno == EEXIST);
    return folder;
}

void write_file(test_path path, const void *data, size_t bytes)
{
    FILE *file = fopen(path.text, "wb");
    require(file, "cannot write %s", path.text);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

/* For memory_free. */
static char *with_double_quotes(const char *text)
{
    char *copy = text_duplicate(text);
    require(copy, "out of memory");
    for (char *quote = copy; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    return copy;
}

void write_json(test_path path, const char *text)
{
    char *json = with_double_quotes(text);
    write_file(path, json, strlen(json));
    memory_free(json);
}

json_t *read_json(test_path path)
{
    json_t *document = json_load_file(path.text, 0, NULL);
    require(document, "%s is missing or is not JSON", path.text);
    return document;
}

void change_json(test_path path, const char *key, const char *setting)
{
    json_t *object = read_json(path);
    json_object_del(object, key);
    if (setting) {
        char *text = with_double_quotes(setting);
        assert_int_equal(json_object_set_new(object, key, json_loads(text, JSON_DECODE_ANY, NULL)), 0);
        memory_free(text);
    }
    assert_int_equal(json_dump_file(object, path.text, 0), 0);
    json_decref(object);
}

void assert_json(const json_t *object, const char *key, const char *expected)
{
    char *text = with_double_quotes(expected);
    json_t *wanted = json_loads(text, JSON_DECODE_ANY, NULL);
    require(json_equal(json_object_get(object, key), wanted), "%s is not %s", key, expected);
    json_decref(wanted);
    memory_free(text);
}

test_path export_of(const model *network, trainrt_trainer *trainer, model_export_options options)
{
    test_path folder = new_folder();
    assert_ok(model_export(network, trainer, folder.text, options, &error));
    return folder;
}

test_path saved_model(const char *name, const char *assignments)
{
    model network = open_model(name, assignments);
    trainrt_trainer *trainer = trainer_of(&network);
    train(trainer, 1);
    test_path folder = export_of(&network, trainer, (model_export_options){0});
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return folder;
}

test_path saved_adapter(const char *base_name)
{
    model network = open_model(base_name, "");
    assert_ok(model_use_lora(&network, 2, &error));
    trainrt_trainer *trainer = trainer_of(&network);
    train(trainer, 2);
    test_path folder = export_of(&network, trainer, (model_export_options){0});
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return folder;
}
