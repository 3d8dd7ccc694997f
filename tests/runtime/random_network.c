/* Seeded networks. Every layer keeps the shape, so any earlier tensor can feed any later one. */
#include "tests/runtime/support.h"

enum { MOST_LAYERS = 12, VOCABULARY = 37 };

typedef struct {
    trainrt_graph *g;
    random_stream random;
    int64_t width;
    trainrt_value made[MOST_LAYERS + 1];
    int32_t count;
    trainrt_value shared_weight;
} network;

static int64_t draw(network *n, int64_t bound)
{
    return random_below(&n->random, bound);
}

static trainrt_value any_earlier(network *n)
{
    return n->made[draw(n, n->count)];
}

static trainrt_value maybe_residual(network *n)
{
    return draw(n, 2) == 0 ? any_earlier(n) : 0;
}

static trainrt_value project(network *n, trainrt_value x, int64_t from, int64_t to, trainrt_value residual)
{
    trainrt_value weight = parameter(n->g, SHAPE(to, from), 0.3);
    return APPLY(n->g, "linear", VALUES(x, weight, parameter(n->g, SHAPE(to), 0.1), residual), NO_SETTINGS);
}

static trainrt_value mix_positions(network *n, trainrt_value x)
{
    trainrt_graph *g = n->g;
    if (trainrt_graph_shape(g, x).rank == 3) {
        trainrt_value qkv = project(n, x, n->width, 3 * n->width, 0);
        return APPLY(g, "attention", VALUES(qkv),
                     SETTINGS({"heads", 2}, {"causal", 1}, {"probability", 0.1}));
    }
    trainrt_value kernel = parameter(g, SHAPE(n->width, 3, 3, n->width), 0.1);
    x = APPLY(g, "conv2d", VALUES(x, kernel), SETTINGS({"padding", 1}));
    return APPLY(g, "max_pool", VALUES(x), SETTINGS({"window", 3}, {"padding", 1}));
}

static trainrt_value random_layer(network *n, trainrt_value x)
{
    trainrt_graph *g = n->g;
    int64_t choice = draw(n, 10);
    switch (choice) {
    case 0:
        return APPLY(g, "add", VALUES(x, any_earlier(n)), NO_SETTINGS);
    case 1:
    case 2:
        return APPLY(g, choice == 1 ? "relu" : "gelu", VALUES(x), NO_SETTINGS);
    case 3:
        return APPLY(g, "dropout", VALUES(x), SETTINGS({"probability", 0.25}));
    case 4:
        return APPLY(g, "linear", VALUES(x, n->shared_weight, 0, maybe_residual(n)), NO_SETTINGS);
    case 5: {
        trainrt_value wide = APPLY(g, "concat", VALUES(x, any_earlier(n)), NO_SETTINGS);
        return project(n, wide, 2 * n->width, n->width, maybe_residual(n));
    }
    case 6: {
        trainrt_value scale = parameter(g, SHAPE(n->width), 1);
        return APPLY(g, "layer_norm", VALUES(x, scale, parameter(g, SHAPE(n->width), 0.1)), NO_SETTINGS);
    }
    case 7: {
        trainrt_value residual = maybe_residual(n);
        return batch_norm(g, x, residual, draw(n, 2) == 0);
    }
    default:
        return mix_positions(n, x);
    }
}

static trainrt_value random_body(network *n, trainrt_value x)
{
    trainrt_state_options options = {
        .size = sizeof options, .distribution = TRAINRT_UNIFORM, .scale = 0.4, .frozen = draw(n, 2) == 0};
    n->shared_weight = trainrt_graph_parameter(n->g, "shared", SHAPE(n->width, n->width), &options);
    for (int64_t layers = 5 + draw(n, MOST_LAYERS - 4); layers > 0; layers--) {
        n->made[n->count++] = x;
        x = random_layer(n, x);
    }
    return x;
}

trainrt_graph *random_network(uint64_t seed)
{
    network n = {.g = new_graph(), .random = random_start(seed)};
    trainrt_graph *g = n.g;
    n.width = 6 + 2 * draw(&n, 6);
    int64_t batch = 2 + draw(&n, 4);
    trainrt_value loss;
    if (draw(&n, 2) == 0) {
        trainrt_value images = input(g, TRAINRT_F32, SHAPE(batch, 5, 4, 3));
        trainrt_value x = random_body(&n, project(&n, images, 3, n.width, 0));
        x = APPLY(g, "global_average_pool", VALUES(x), NO_SETTINGS);
        loss = classify(g, project(&n, x, n.width, 7, 0));
    } else {
        const trainrt_shape *tokens = SHAPE(batch, 9 + draw(&n, 8));
        trainrt_value ids = input(g, TRAINRT_I32, tokens);
        trainrt_value table = parameter(g, SHAPE(VOCABULARY, n.width), 0.5);
        trainrt_value x = APPLY(g, "embedding", VALUES(ids, table), NO_SETTINGS);
        trainrt_value positions = APPLY(g, "positions", VALUES(ids), NO_SETTINGS);
        x = APPLY(g, "embedding", VALUES(positions, parameter(g, SHAPE(16, n.width), 0.5), x), NO_SETTINGS);
        x = random_body(&n, x);
        loss = APPLY(g, "linear_cross_entropy", VALUES(x, table, input(g, TRAINRT_I32, tokens)), NO_SETTINGS);
    }
    trainrt_graph_loss(g, loss);
    trainrt_graph_output(g, "middle", n.made[n.count / 2]);
    assert_ok(trainrt_graph_status(g, &error));
    return g;
}
