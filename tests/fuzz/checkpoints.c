/* The fuzz target for checkpoints, and the trainers that it loads them into. */
#include "tests/fuzz/targets.h"
#include "trainrt_files.h"

/* Its checkpoints have every kind of entry: a base in two dtypes, and bf16 state. */
static trainrt_graph *narrow_graph(trainrt_error *error)
{
    static const struct {
        const char *name;
        trainrt_dtype dtype;
    } weights[] = {{"halves", TRAINRT_F16}, {"quantized", TRAINRT_NF4}, {"trained", TRAINRT_F32}};
    const trainrt_shape square = {2, {2, 2}};
    trainrt_graph *graph;
    PROMISE_OK(trainrt_graph_create(&graph, error));
    trainrt_value x = trainrt_graph_input(graph, "x", TRAINRT_F32, &square);
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        trainrt_state_options options = {sizeof options, TRAINRT_NORMAL,
                                         .frozen = weights[i].dtype != TRAINRT_F32, .scale = 1,
                                         .dtype = weights[i].dtype};
        trainrt_value inputs[] = {x, trainrt_graph_parameter(graph, weights[i].name, &square, &options)};
        x = trainrt_graph_apply(graph, "linear", NULL, inputs, COUNT_OF(inputs), NULL, 0);
    }
    trainrt_value inputs[] = {x,
                              trainrt_graph_input(graph, "targets", TRAINRT_I32, &(trainrt_shape){1, {2}})};
    trainrt_graph_loss(graph,
                       trainrt_graph_apply(graph, "cross_entropy", NULL, inputs, COUNT_OF(inputs), NULL, 0));
    return graph;
}

trainrt_trainer *fuzz_narrow_trainer(trainrt_error *error)
{
    trainrt_graph *graph = narrow_graph(error);
    trainrt_device_options device = {.size = sizeof device, .name = "ref"};
    trainrt_trainer_options options = {
        .size = sizeof options, .device = &device, .state_dtype = TRAINRT_BF16};
    trainrt_trainer *trainer;
    PROMISE_OK(trainrt_trainer_create(graph, &options, &trainer, error));
    PROMISE_OK(trainrt_trainer_add_to_base(trainer, NULL, error));
    trainrt_graph_destroy(graph);
    return trainer;
}

/* The trainers are kept from one input to the next, since a bad file must not harm them. */
trainrt_status fuzz_checkpoint(const bundle *files, trainrt_error *error)
{
    static trainrt_trainer *plain[2];
    static trainrt_trainer *narrow;
    bool evaluates_only = bundle_has_option(files, "eval");
    bool is_narrow = bundle_has_option(files, "narrow");
    trainrt_trainer **trainer = is_narrow ? &narrow : &plain[evaluates_only];
    if (!*trainer) {
        *trainer = is_narrow ? fuzz_narrow_trainer(error) : fuzz_tiny_trainer(evaluates_only, error);
    }
    char note[64];
    TRY(trainrt_checkpoint_note("state.checkpoint", note, sizeof note, error));
    return trainrt_trainer_load(*trainer, "state.checkpoint", error);
}
