/* Short ways to build small networks and to look into trainers. */
#ifndef TESTS_RUNTIME_SUPPORT_H
#define TESTS_RUNTIME_SUPPORT_H

#include "base/random.h"
#include "runtime/trainer/trainer.h"
#include "tests/support/testing.h"

#define LENGTH_OF(type, ...) ((int32_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))
#define SHAPE(...) (&(trainrt_shape){LENGTH_OF(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define VALUES(...) (trainrt_value[]){__VA_ARGS__}, LENGTH_OF(trainrt_value, __VA_ARGS__)
#define SETTINGS(...) (trainrt_setting[]){__VA_ARGS__}, LENGTH_OF(trainrt_setting, __VA_ARGS__)
#define NO_SETTINGS NULL, 0
#define APPLY(g, op, inputs, settings) trainrt_graph_apply(g, op, NULL, inputs, settings)

/* The devices that this build can always open, up to a NULL. */
extern const char *const TEST_DEVICES[];

trainrt_graph *new_graph(void);
/* These are named "t0", "t1"... after their place in the graph. Parameters are normal. */
trainrt_value parameter(trainrt_graph *g, const trainrt_shape *shape, double scale);
trainrt_value input(trainrt_graph *g, trainrt_dtype dtype, const trainrt_shape *shape);
trainrt_value batch_norm(trainrt_graph *g, trainrt_value x, trainrt_value residual, bool relu);
/* The cross-entropy of `x` as logits, against new targets. */
trainrt_value classify(trainrt_graph *g, trainrt_value x);

/* The options of one trainer, with room for what they point to. */
typedef struct {
    trainrt_trainer_options trainer;
    trainrt_device_options device;
    trainrt_plan_options planning;
} recipe;

trainrt_status try_trainer(const trainrt_graph *g, recipe how, trainrt_trainer **trainer,
                           trainrt_error *error);
trainrt_trainer *new_trainer(const trainrt_graph *g, recipe how);

trainrt_trace_report describe_trace(const trainrt_trainer *trainer);
/* The budget that the refusal of one byte names. */
int64_t smallest_budget(const trainrt_graph *g, recipe how);
/* Of the step's storage, so a slice counts by itself. */
int64_t largest_tensor_bytes(const trainrt_trainer *trainer);

/* Puts these in place of the times of a started trainer's profiled steps. */
void make_up_times(trainrt_trainer *trainer, double op_seconds, double bytes_per_s);
/* Plans again as if copies were dear and ops free, or the reverse. Returns whether the plan changed. */
bool replan_as_if(trainrt_trainer *trainer, bool copies_are_dear);

/* Writes every input from the seed. Some targets are ignored ones. */
void feed(trainrt_trainer *trainer, uint64_t seed);
double step(trainrt_trainer *trainer);

typedef struct {
    float *values; /* for free() */
    int64_t count;
} floats;

trainrt_tensor_report tensor_at(const trainrt_trainer *trainer, int32_t index);
floats read_floats(trainrt_trainer *trainer, const char *name);
/* The length of a - b over the length of b. */
double relative_distance(floats a, floats b);

/* Compares every weight, buffer and optimizer state by that distance. The optimizer's first moment is made of
 * the gradients alone, so this compares those too. */
void assert_tensors_agree(trainrt_trainer *trainer, trainrt_trainer *reference, double tolerance);

/* The loss of each step, an evaluation's, and the state's hash. */
enum { OUTCOME_STEPS = 4 };

typedef struct {
    double losses[OUTCOME_STEPS];
    float evaluated_losses[2];
    char hash[TRAINRT_HASH_TEXT_BYTES];
} outcome;

/* Trains past the profiled steps, and evaluates on the way if the trainer can. */
outcome train_briefly(trainrt_trainer *trainer);
bool outcomes_equal(const outcome *a, const outcome *b);

/* A seeded network of images or of tokens, with branches, shared weights and every kind of layer. */
trainrt_graph *random_network(uint64_t seed);

#endif
