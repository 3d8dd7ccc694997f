/* Recipes turn a row of the table into an experiment on one op. Ops that take the same rows form a list,
 * which NULL ends; its comment says what the row's `dims` are. */
#ifndef RUNTIME_CHECK_CONFORMANCE_RECIPES_H
#define RUNTIME_CHECK_CONFORMANCE_RECIPES_H

#include "runtime/check/conformance/experiment.h"

typedef void recipe(experiment *e);

extern recipe *const elementwise_recipes[]; /* rows, columns */
extern recipe *const function_recipes[];    /* rows, columns */
extern recipe *const concat_recipes[];      /* rows, the output's columns, each input's columns */
extern recipe *const linear_recipes[];      /* rows, inputs, outputs */
extern recipe *const stored_recipes[];      /* rows, the weight's columns, its rows */
extern recipe
    *const convolution_recipes[]; /* images, height, width, inputs, outputs, the window's height and width */
extern recipe *const window_pool_recipes[]; /* images, height, width, channels */
extern recipe *const global_pool_recipes[]; /* images, pixels, channels */
extern recipe *const layer_norm_recipes[];  /* rows, columns */
extern recipe *const batch_norm_recipes[];  /* rows, columns */
extern recipe *const embedding_recipes[];   /* rows, the table's rows, columns */
extern recipe *const rotary_recipes[];      /* rows, heads, head width, positions */
extern recipe *const loss_recipes[];        /* rows, this tile's classes, 1 to count no target */
extern recipe *const optimizer_recipes[];   /* elements, whether an update is skipped */

/* Samples, queries, head width, keys or 0 for a packed input, and the ranges: 0 for none, a document's mean
 * length, or ANY_RANGES for random numbers. */
enum { ANY_RANGES = -1 };
extern recipe *const attention_recipes[];
extern recipe *const attention_tile_recipes[];

#endif
