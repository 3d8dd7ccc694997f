/* An experiment is a few seeded tensors and a few calls. The last call is the one under test. The earlier
 * ones give it inputs that belong together, such as the statistics of a forward pass for a backward one. */
#ifndef RUNTIME_CHECK_CONFORMANCE_EXPERIMENT_H
#define RUNTIME_CHECK_CONFORMANCE_EXPERIMENT_H

#include "base/random.h"
#include "ops/kernels/kernel.h"

enum {
    MOST_TENSORS = 24,
    MOST_CALLS = 4,
    MOST_INPUTS = 11,
    MOST_OUTPUTS = 3,
    MOST_REPLACEMENTS = MOST_INPUTS,
    MOST_SETTINGS = 16
};

/* The index of a tensor in its experiment. Tensor 0 is absent. */
typedef int32_t tensor_id;
enum { ABSENT = 0 };

typedef enum {
    CONTENT_RESULT,    /* written by a call */
    CONTENT_GIVEN,     /* a copy of `given` */
    CONTENT_NORMAL,    /* normally distributed */
    CONTENT_POSITIVE,  /* the magnitudes of those */
    CONTENT_WHOLE,     /* rounded to whole numbers, which makes ties */
    CONTENT_AWKWARD,   /* with zeros, infinities, a NaN and halfway cases among them */
    CONTENT_UNIFORM,   /* whole numbers, at most the deviation from the mean */
    CONTENT_DOCUMENTS, /* attention's ranges: documents of about the mean length, some of them padding */
    CONTENT_CONTROLS,  /* which keep sums if the mean is not 0, and skip updates if the deviation is not */
} content;

/* How a result is compared with the reference's. compare.c has the figures. */
typedef enum {
    JUDGE_ROUNDED,  /* f32 arithmetic, rounded once */
    JUDGE_EXACT,    /* there is only one right answer */
    JUDGE_PRODUCT,  /* in bf16, sums may also be rounded before a bias or a base is added */
    JUDGE_CHAINED,  /* in bf16, one product's result may be rounded to enter the next */
    JUDGE_RELATIVE, /* as JUDGE_ROUNDED, but elements differ in kind, so each is judged by its own size */
    JUDGE_MOMENTS,  /* by the mean and the variance that they give */
    JUDGE_SIGNS,    /* a mask: by the device's own first output, since a value near 0 may go either way */
    JUDGE_DRAWN,    /* bf16 state or moment_blocks: nearly every element must be rounded the same way */
} judgement;

typedef struct {
    tensor_type type;
    content content;
    double mean, deviation;
    const void *given;
    judgement judgement;
    bool updated; /* an input that the call under test changes */
} experiment_tensor;

typedef struct {
    const char *op;
    op_settings settings;
    node_position position;
    tensor_id inputs[MOST_INPUTS];
    tensor_id outputs[MOST_OUTPUTS];
    int32_t input_count, output_count;
} experiment_call;

typedef struct {
    tensor_id output, input;
} replacement;

/* A row of the table of cases. */
typedef struct {
    int64_t dims[7]; /* recipes.h says what they mean to each op */
    op_settings settings;
    node_position position;
    double mean, deviation;     /* of the main input; a deviation of 0 means 1 */
    double slack;               /* widens the tolerance where the problem is ill-conditioned; 0 means 1 */
    trainrt_dtype stored_dtype; /* of the weight, in the rows that vary it */
    const char *note;
} case_row;

typedef struct {
    /* Given to a recipe. */
    const case_row *row;
    trainrt_dtype dtype;
    uint32_t options; /* bit i is the answer to the recipe's choice i, such as whether there is a bias */

    /* Made by it. */
    int32_t choice_count;
    bool f32_only;
    tensor_id widened; /* a product's weight, which is T on a device that does not widen it; or ABSENT */
    experiment_tensor tensors[MOST_TENSORS];
    int32_t tensor_count;
    experiment_call calls[MOST_CALLS];
    /* The calls point here, so an experiment must not be moved. */
    uint64_t settings[MOST_CALLS][MOST_SETTINGS];
    int32_t call_count;
    replacement replacements[MOST_REPLACEMENTS];
    int32_t replacement_count;
} experiment;

static inline const experiment_call *experiment_subject(const experiment *e)
{
    return &e->calls[e->call_count - 1];
}

/* A call's signature, with the arrays that it points into. */
typedef struct {
    op_signature signature;
    tensor_type inputs[MOST_INPUTS];
    tensor_type outputs[MOST_OUTPUTS];
} owned_signature;

void experiment_signature(const experiment *e, const experiment_call *call, owned_signature *owned);

void experiment_fill(const experiment_tensor *tensor, random_stream *stream, void *bytes);

/* The tensors' bytes on the host. */
typedef struct {
    void *before[MOST_TENSORS];   /* as the call under test finds them */
    void *expected[MOST_TENSORS]; /* and as the reference kernel leaves them */
} experiment_data;

/* `data` is zero on entry, and is to be freed after a failure too. */
trainrt_status experiment_compute(const experiment *e, uint64_t seed, experiment_data *data,
                                  trainrt_error *error);
void experiment_free(experiment_data *data);

/* Compares what a device left in the outputs and updated inputs of the call under test, which are the
 * entries of `actual` that are not NULL, with what is expected. It raises `*worst_error`. */
trainrt_status experiment_compare(const experiment *e, const experiment_data *data, void *const *actual,
                                  double *worst_error, trainrt_error *error);

/* The cases of single kernels. The second returns false if there is none at `index`. */
int32_t experiment_count(void);
bool experiment_at(int32_t index, experiment *e);

#endif
