/* The fuzz target for a model's files, and a tiny model for other targets. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "models/models.h"
#include "tests/fuzz/targets.h"

/* Larger models are only opened, since they would take the fuzzer's time. */
enum { BATCH_SIZE = 2, SEQUENCE = 2, MOST_LAYERS = 4, MOST_CLASSES = 64, LONGEST_SIDE = 32 };

static trainrt_status create_trainer(const trainrt_graph *graph, bool evaluates_only,
                                     trainrt_trainer **trainer, trainrt_error *error)
{
    trainrt_device_options device = {.size = sizeof device, .name = "ref"};
    trainrt_plan_options planning = {
        .size = sizeof planning, .budget_bytes = 16 * MIB, .host_budget_bytes = 16 * MIB, .effort = "low"};
    trainrt_trainer_options options = {
        .size = sizeof options, .device = &device, .planning = &planning, .evaluates_only = evaluates_only};
    return trainrt_trainer_create(graph, &options, trainer, error);
}

static bool is_shallow(const model_settings *settings)
{
    int64_t layers = size_max(settings->layers, settings->blocks);
    for (int stage = 0; stage < RESNET_STAGES; stage++) {
        layers = size_max(layers, settings->stage_blocks[stage]);
    }
    return layers <= MOST_LAYERS;
}

/* The weights bound all other sizes. */
static bool is_worth_loading(const model *network)
{
    const model_settings *settings = &network->settings;
    return model_describe(network).has_weights && settings->classes <= MOST_CLASSES &&
           size_max(settings->image_height, settings->image_width) <= LONGEST_SIDE;
}

static trainrt_status build_and_load(model *network, bool reads_in_place, trainrt_error *error)
{
    if (!model_reads_tokens(network)) {
        static const char *const names[] = {"LABEL_1", "LABEL_0"};
        const model_settings *settings = &network->settings;
        TRY(model_fit_images(network, size_min(settings->image_height, LONGEST_SIDE * 3),
                             size_min(settings->image_width, LONGEST_SIDE * 3), settings->channels,
                             COUNT_OF(names), error));
        TRY(model_fit_classes(network, names, COUNT_OF(names), error));
    }
    if (reads_in_place) {
        model_evaluate_only(network);
    }
    trainrt_graph *graph;
    TRY(model_build(network, BATCH_SIZE, SEQUENCE, &graph, error));
    trainrt_trainer *trainer = NULL;
    trainrt_status status =
        is_worth_loading(network) ? create_trainer(graph, true, &trainer, error) : TRAINRT_OK;
    if (trainer) {
        PROMISE_OK(model_bind(network, trainer, error));
        /* Only its values show that a weight cannot be quantised. */
        status = model_load(network, trainer, error);
        PROMISE_OK(status != TRAINRT_OK && strstr(error->message, "an infinity or a NaN") ? TRAINRT_OK
                                                                                          : status);
    }
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(graph);
    return status;
}

/* One file is a configuration, and several are a folder. */
trainrt_status fuzz_model(const bundle *files, trainrt_error *error)
{
    /* An adapter names its base, which must not be looked for in the user's cache. */
    setenv("HF_HUB_CACHE", "hub", 1);
    model network;
    TRY(model_open(files->count > 1 ? "." : "./config.json", NULL, NULL, &network, error));
    /* A model in 4 bits is refused for training, so an evaluation follows either way. */
    trainrt_status status = TRAINRT_OK;
    int rounds = model_describe(&network).has_weights ? 2 : 1;
    for (int round = 0; round < rounds && is_shallow(&network.settings); round++) {
        status = build_and_load(&network, round == 1, error);
    }
    model_close(&network);
    return status;
}

trainrt_graph *fuzz_tiny_graph(trainrt_error *error)
{
    static const char *const assignments[] = {"layers=1", "width=2", "image=1", "channels=1", "classes=2"};
    model network = *model_find("mlp");
    for (size_t i = 0; i < COUNT_OF(assignments); i++) {
        PROMISE_OK(model_set(&network, assignments[i], error));
    }
    trainrt_graph *graph;
    PROMISE_OK(model_build(&network, BATCH_SIZE, SEQUENCE, &graph, error));
    return graph;
}

trainrt_trainer *fuzz_tiny_trainer(bool evaluates_only, trainrt_error *error)
{
    trainrt_graph *graph = fuzz_tiny_graph(error);
    trainrt_trainer *trainer;
    PROMISE_OK(create_trainer(graph, evaluates_only, &trainer, error));
    trainrt_graph_destroy(graph);
    return trainer;
}
