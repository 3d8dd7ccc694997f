/* The table of cases for single kernels. Each row is run by every op of its group, in f32 and bf16, with
 * optional operands present and absent. Small odd shapes find mistakes in tails, and the largest of each
 * group cross the edges of tiles and of threads' shares. */
#include "base/error.h"
#include "ops/compile/updates.h"
#include "ops/layers/activation.h"
#include "ops/layers/attention.h"
#include "ops/layers/norm.h"
#include "ops/layers/pool.h"
#include "ops/layers/product.h"
#include "ops/layers/rotary.h"
#include "runtime/check/conformance/recipes.h"

#define SETTINGS(type, ...) .settings = {&(const type){__VA_ARGS__}, sizeof(type)}

static const case_row elementwise_rows[] = {
    {.dims = {1, 1}},
    {.dims = {5, 13}, .deviation = 30, .note = "large values"},
    {.dims = {9, 64}},
    {.dims = {1, 40003}},
    {.dims = {1031, 72}, .deviation = 2},
    {.dims = {259, 277}},
};

#define FUNCTION(name) SETTINGS(activation_settings, FUNCTION_##name, .factor = 0.4), .note = #name

static const case_row function_rows[] = {
    {.dims = {3, 7}, FUNCTION(SCALE)},
    {.dims = {9, 301}, .deviation = 3, FUNCTION(EXACT_GELU)},
    {.dims = {259, 136}, .deviation = 3, FUNCTION(SILU)},
    {.dims = {5, 13}, .deviation = 60, FUNCTION(SILU)},
    {.dims = {9, 301}, .deviation = 3, FUNCTION(SIGMOID)},
    {.dims = {9, 301}, .deviation = 2, FUNCTION(TANH)},
    {.dims = {1, 99}, .deviation = 0.001, FUNCTION(TANH)},
};

static const case_row concat_rows[] = {
    {.dims = {1, 3, 1, 2}, SETTINGS(concat_settings, .start = 0)},
    {.dims = {7, 9, 31}, SETTINGS(concat_settings, .start = 13), .note = "part of one input"},
    {.dims = {5, 40, 3, 17, 32, 9},
     SETTINGS(concat_settings, .start = 5),
     .note = "first and last inputs unused"},
    {.dims = {301, 256, 64, 128, 64}, SETTINGS(concat_settings, .start = 0)},
};

static const case_row linear_rows[] = {
    {.dims = {1, 1, 1}},     {.dims = {1, 67, 5}},      {.dims = {7, 13, 1}},     {.dims = {37, 45, 19}},
    {.dims = {64, 128, 96}}, {.dims = {203, 131, 277}}, {.dims = {19, 1100, 70}}, {.dims = {1100, 24, 40}},
    {.dims = {401, 390, 9}}, {.dims = {13, 1603, 260}}, {.dims = {773, 770, 4}},
};

#define STORED(name) .stored_dtype = TRAINRT_##name, .note = "stored as " #name

/* Rows of nf4 may begin within a byte or a block, and the last block may be partial. */
static const case_row stored_rows[] = {
    {.dims = {7, 45, 19}, STORED(BF16)}, {.dims = {13, 403, 277}, STORED(BF16)},
    {.dims = {7, 45, 19}, STORED(F16)},  {.dims = {5, 136, 70}, STORED(F16), .deviation = 1e-4},
    {.dims = {1, 1, 1}, STORED(NF4)},    {.dims = {7, 45, 19}, STORED(NF4)},
    {.dims = {5, 72, 30}, STORED(NF4)},  {.dims = {9, 832, 264}, STORED(NF4)},
};

#define WINDOW(stride, padding) SETTINGS(convolution_settings, stride, padding, padding)

static const case_row convolution_rows[] = {
    {.dims = {1, 1, 1, 5, 3, 3, 3}, WINDOW(1, 1), .note = "mostly padding"},
    {.dims = {2, 7, 9, 5, 11, 3, 3}, WINDOW(1, 1)},
    {.dims = {3, 12, 12, 1, 16, 3, 3}, WINDOW(1, 1), .note = "grey images"},
    {.dims = {2, 21, 18, 3, 64, 7, 7}, WINDOW(2, 3), .note = "a ResNet's stem"},
    {.dims = {3, 10, 9, 16, 32, 3, 3}, WINDOW(2, 1), .note = "stride 2"},
    {.dims = {5, 14, 14, 16, 16, 3, 3}, WINDOW(1, 1)},
    {.dims = {3, 7, 7, 64, 80, 3, 3}, WINDOW(1, 1)},
    {.dims = {3, 9, 10, 13, 21, 3, 3}, WINDOW(1, 0), .note = "no padding"},
    {.dims = {2, 6, 10, 19, 12, 3, 3}, WINDOW(1, 2), .note = "full padding"},
    {.dims = {13, 3, 3, 250, 141, 3, 3}, WINDOW(1, 1), .note = "many channels"},
    {.dims = {4, 9, 9, 72, 40, 1, 1}, WINDOW(1, 0)},
    {.dims = {2, 8, 7, 32, 48, 1, 1}, WINDOW(2, 0), .note = "stride 2, which skips pixels"},
    {.dims = {1, 4, 5, 6, 7, 1, 1}, WINDOW(1, 1), .note = "outputs that see only padding"},
    {.dims = {2, 11, 13, 6, 9, 2, 4}, WINDOW(3, 0), .note = "an oblong window, stride 3"},
    {.dims = {2, 9, 8, 8, 8, 5, 5}, WINDOW(1, 1), .note = "less padding than half the window"},
    {.dims = {2, 6, 9, 8, 12, 1, 7},
     SETTINGS(convolution_settings, .stride = 1, .padding_width = 3),
     .note = "1 x 7"},
    {.dims = {2, 9, 5, 8, 8, 3, 1},
     SETTINGS(convolution_settings, .stride = 2, .padding = 1),
     .note = "3 x 1, stride 2"},
    {.dims = {1, 8, 6, 8, 16, 2, 2}, WINDOW(2, 0), .note = "a U-Net's upsampling, backwards"},
};

#define POOL(window, stride, padding) SETTINGS(pool_settings, window, stride, padding)

static const case_row window_pool_rows[] = {
    {.dims = {1, 2, 2, 1}, POOL(2, 2, 0)},
    {.dims = {2, 7, 9, 19}, POOL(2, 2, 0), .note = "a row and a column left over"},
    {.dims = {2, 9, 8, 5}, POOL(3, 1, 1), .mean = -6, .note = "negative values beside padding"},
    {.dims = {1, 8, 8, 8}, POOL(2, 3, 1), .note = "gaps between windows"},
    {.dims = {1, 17, 16, 3}, POOL(15, 4, 7), .deviation = 30, .note = "the largest window"},
    {.dims = {3, 20, 21, 64}, POOL(3, 2, 1)},
};

static const case_row global_pool_rows[] = {
    {.dims = {1, 1, 1}},
    {.dims = {3, 10, 21}},
    {.dims = {5, 49, 320}},
};

#define EPSILON SETTINGS(layer_norm_settings, .epsilon = 1e-5)

static const case_row layer_norm_rows[] = {
    {.dims = {1, 5}, EPSILON},
    {.dims = {7, 37}, EPSILON, .deviation = 0.003, .note = "a variance as small as epsilon"},
    {.dims = {9, 200}, EPSILON, .mean = 100, .slack = 4, .note = "a large mean"},
    {.dims = {101, 768}, EPSILON},
    {.dims = {1030, 67}, EPSILON},
    {.dims = {3, 5003}, EPSILON},
    {.dims = {7, 37},
     SETTINGS(layer_norm_settings, .epsilon = 1e-6, .uncentered = 1),
     .mean = 1,
     .note = "RMS norm"},
    {.dims = {33, 576},
     SETTINGS(layer_norm_settings, .epsilon = 1e-6, .uncentered = 1),
     .mean = -2,
     .note = "RMS norm"},
};

#define BATCH_OF(rows) SETTINGS(batch_norm_settings, .count = (rows), .epsilon = 1e-5)

static const case_row batch_norm_rows[] = {
    {.dims = {1, 9}, BATCH_OF(1), .slack = 10, .note = "no variance"},
    {.dims = {13, 5}, BATCH_OF(13), .deviation = 0.003, .note = "a variance as small as epsilon"},
    {.dims = {50, 37}, BATCH_OF(81), .mean = 1, .note = "a slice"},
    {.dims = {3001, 24}, BATCH_OF(3500), .mean = 1000, .slack = 10, .note = "a large mean"},
    {.dims = {4403, 16}, BATCH_OF(4403)},
    {.dims = {67, 1088}, BATCH_OF(67)},
};

static const case_row embedding_rows[] = {
    {.dims = {4, 1, 1}},
    {.dims = {29, 11, 13}, .position = {.first_class = 40}, .note = "a slice of the vocabulary"},
    {.dims = {600, 7, 128}, .note = "many repeats"},
    {.dims = {130, 301, 259}, .position = {.first_class = 1000}, .note = "many unused rows"},
};

static const case_row rotary_rows[] = {
    {.dims = {1, 1, 2, 1}, SETTINGS(rotary_scaling, 10000, 1, 0, 1, 4)},
    {.dims = {23, 3, 10, 7},
     SETTINGS(rotary_scaling, 100, 2, 0, 1, 4),
     .position = {.first_row = 12},
     .note = "a slice, scaled"},
    {.dims = {600, 2, 64, 300}, SETTINGS(rotary_scaling, 500000, 8, 256, 1, 4), .note = "Llama 3's scaling"},
};

#define HEADS(count) .heads = (count), .key_heads = (count)

static const case_row attention_rows[] = {
    {.dims = {2, 13, 6},
     SETTINGS(attention_settings, .heads = 6, .key_heads = 2, .probability = 0.2),
     .note = "grouped heads"},
    {.dims = {1, 128, 64},
     SETTINGS(attention_settings, .heads = 2, .key_heads = 1, .causal = 1),
     .note = "causal, grouped heads"},
    {.dims = {1, 9, 8},
     SETTINGS(attention_settings, HEADS(1), .causal = 1, .sliding_window = 1),
     .note = "a window of one"},
    {.dims = {1, 270, 16},
     SETTINGS(attention_settings, HEADS(1), .causal = 1, .sliding_window = 101),
     .note = "a sliding window"},
    {.dims = {1, 1, 8}, SETTINGS(attention_settings, HEADS(1), .causal = 1), .note = "causal"},
    {.dims = {2, 7, 5}, SETTINGS(attention_settings, HEADS(3), .causal = 1), .note = "causal"},
    {.dims = {2, 19, 24}, SETTINGS(attention_settings, HEADS(2))},
    {.dims = {1, 70, 16},
     SETTINGS(attention_settings, HEADS(1)),
     .deviation = 6,
     .slack = 8,
     .note = "large scores"},
    {.dims = {2, 128, 64}, SETTINGS(attention_settings, HEADS(2), .causal = 1), .note = "causal"},
    {.dims = {1, 301, 32}, SETTINGS(attention_settings, HEADS(2), .causal = 1), .note = "causal"},
    {.dims = {1, 133, 80}, SETTINGS(attention_settings, HEADS(1))},
    {.dims = {1, 40, 128}, SETTINGS(attention_settings, HEADS(2), .causal = 1), .note = "causal"},
    {.dims = {2, 21, 8},
     SETTINGS(attention_settings, HEADS(2), .probability = 0.6),
     .position = {.stream = 3},
     .note = "dropout"},
    {.dims = {2, 150, 16},
     SETTINGS(attention_settings, HEADS(3), .causal = 1, .probability = 0.1),
     .position = {.first_row = 5, .stream = 9},
     .note = "causal, dropout, a slice"},
    {.dims = {2, 128, 64, 128},
     SETTINGS(attention_settings, .heads = 2, .key_heads = 1, .causal = 1),
     .note = "separate, causal"},
    {.dims = {2, 19, 12, 107},
     SETTINGS(attention_settings, HEADS(2), .scale = 0.4),
     .note = "more keys, a scale"},
    {.dims = {2, 1, 16, 99},
     SETTINGS(attention_settings, HEADS(2), .causal = 1, .offset = 70),
     .note = "one query"},
    {.dims = {1, 45, 8, 150},
     SETTINGS(attention_settings, HEADS(2), .causal = 1, .sliding_window = 30, .offset = 105),
     .note = "an offset, a window"},
    {.dims = {1, 70, 16, 70},
     SETTINGS(attention_settings, HEADS(2), .causal = 1, .soft_cap = 1.5),
     .note = "a soft cap"},
    {.dims = {2, 260, 16, 260, 50},
     SETTINGS(attention_settings, .heads = 2, .key_heads = 1, .causal = 1),
     .note = "causal documents"},
    {.dims = {2, 110, 8, 0, 9},
     SETTINGS(attention_settings, HEADS(2), .probability = 0.2),
     .note = "documents, dropout"},
    {.dims = {2, 37, 8, 210, ANY_RANGES}, SETTINGS(attention_settings, HEADS(1)), .note = "any ranges"},
};

static const case_row attention_tile_rows[] = {
    {.dims = {1, 64, 64, 128}, SETTINGS(attention_settings, .heads = 2, .key_heads = 1), .note = "a tile"},
    {.dims = {1, 40, 16, 130},
     SETTINGS(attention_settings, .heads = 4, .key_heads = 2, .causal = 1, .offset = 40),
     .note = "a tile on the diagonal"},
    {.dims = {1, 110, 8, 30},
     SETTINGS(attention_settings, HEADS(1), .causal = 1, .sliding_window = 20, .offset = -35),
     .note = "a tile that some queries do not reach"},
    {.dims = {1, 21, 6, 50, ANY_RANGES},
     SETTINGS(attention_settings, HEADS(2), .soft_cap = 2, .probability = 0.3, .first_query = 42,
              .first_key = 13, .sample_queries = 100),
     .position = {.first_row = 3, .stream = 5},
     .note = "a tile with ranges, a soft cap and dropout"},
};

static const case_row loss_rows[] = {
    {.dims = {3, 1}},
    {.dims = {700, 3}},
    {.dims = {5, 10, 1}, .note = "no target counts"},
    {.dims = {33, 19}, .position = {.first_class = 13}, .note = "a later tile"},
    {.dims = {9, 130}, .mean = -300, .deviation = 20, .note = "logits far from 0"},
    {.dims = {37, 2051}, .position = {.first_class = 1024}, .deviation = 3, .note = "a later tile"},
};

static const case_row optimizer_rows[] = {
    {.dims = {1}, SETTINGS(update_settings, .clip = 1)},
    {.dims = {37},
     SETTINGS(update_settings, .clip = 10, .weight_decay = 0.1),
     .note = "a clip that does not bite"},
    {.dims = {256},
     SETTINGS(update_settings, .clip = 1),
     .deviation = 1e-8,
     .note = "gradients as small as epsilon"},
    {.dims = {300, 1}, SETTINGS(update_settings, .clip = 1), .note = "an update that is skipped"},
    {.dims = {100003},
     SETTINGS(update_settings, .clip = 1, .weight_decay = 0.1),
     .position = {.first_row = (INT64_C(1) << 32) - 640, .stream = 77},
     .note = "a later slice"},
};

typedef struct {
    recipe *const *recipes;
    const case_row *rows;
    size_t row_count;
} group;

#define GROUP(name)                                                                                          \
    {                                                                                                        \
        name##_recipes, name##_rows, COUNT_OF(name##_rows)                                                   \
    }

static const group groups[] = {
    GROUP(elementwise), GROUP(concat),      GROUP(linear),     GROUP(convolution),
    GROUP(window_pool), GROUP(global_pool), GROUP(layer_norm), GROUP(batch_norm),
    GROUP(embedding),   GROUP(attention),   GROUP(loss),       GROUP(optimizer),
    GROUP(function),    GROUP(rotary),      GROUP(stored),     GROUP(attention_tile),
};

/* The answers to a recipe's choices: all no, all yes, and mixtures where it has several. */
static const uint32_t option_sets[] = {0x0, 0x7, 0x5, 0x2, 0x1};
static const int32_t sets_by_choice_count[] = {1, 2, 4, 5};

static void make_experiment(recipe *make, const case_row *row, trainrt_dtype dtype, uint32_t options,
                            experiment *e)
{
    *e = (experiment){.row = row, .dtype = dtype, .options = options, .tensor_count = 1};
    make(e);
}

/* Counts the cases, but stops at `wanted`, makes that one in `e` and returns its index. */
static int32_t find_case(int32_t wanted, experiment *e)
{
    int32_t first = 0;
    for (const group *g = groups; g < groups + COUNT_OF(groups); g++) {
        for (recipe *const *make = g->recipes; *make != NULL; make++) {
            make_experiment(*make, g->rows, TRAINRT_F32, 0, e);
            int32_t sets = sets_by_choice_count[e->choice_count];
            int32_t per_row = e->f32_only ? sets : 2 * sets;
            int32_t count = per_row * (int32_t)g->row_count;
            int32_t index = wanted - first;
            if (index >= 0 && index < count) {
                trainrt_dtype dtype = index % per_row < sets ? TRAINRT_F32 : TRAINRT_BF16;
                make_experiment(*make, &g->rows[index / per_row], dtype, option_sets[index % sets], e);
                return wanted;
            }
            first += count;
        }
    }
    return first;
}

int32_t experiment_count(void)
{
    experiment e;
    return find_case(-1, &e);
}

bool experiment_at(int32_t index, experiment *e)
{
    return index >= 0 && index < experiment_count() && find_case(index, e) == index;
}
