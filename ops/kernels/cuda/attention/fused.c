/* Running the pieces of a call on cuDNN, for a group of samples or heads at a time.
 *
 * If one piece is the whole call, cuDNN writes the results directly. Otherwise it writes each piece's terms
 * to the workspace, in bf16. They are folded into sums in f32 there, and those at last into the results. */
#include "ops/kernels/cuda/attention/fused.h"

#include <math.h>

#include "base/memory.h"
#include "ops/kernels/cuda/attention/fold.h"
#include "ops/kernels/cuda/attention/graph.h"

/* Equal groups that cover `total` items. If they do not divide it, the last starts early and so repeats a few
 * items, which costs less than a second set of plans. */
typedef struct {
    int64_t total;
    int64_t size;
    int64_t count;
} even_groups;

/* Offsets into the workspace, of a group's results and its lse. */
typedef struct {
    int64_t results[ATTENTION_PARTS];
    int64_t lse;
} scratch;

struct fused_attention {
    const cuda_context *context;
    const attention_problem *problem;
    piece_list list;
    piece_form whole;   /* the call's queries and keys */
    piece_form largest; /* the most of each that a piece has */
    bool is_direct;
    even_groups samples;
    even_groups key_heads;   /* of one sample; they are split only if a group has a single sample */
    attention_graph *graphs; /* one for each form */
    int32_t graph_count;

    /* The workspace begins with cuDNN's. */
    int64_t row_sums_at;
    scratch terms;
    scratch sums;
    int64_t workspace_bytes;
};

/* Where a group, or a piece of one, begins. */
typedef struct {
    int64_t sample;
    int64_t key_head;
    int64_t query;
    int64_t key;
} origin;

/* A result that replaces its base must not be computed twice. */
static even_groups group_evenly(int64_t total, int64_t largest_size, bool may_repeat)
{
    int64_t count = size_divide_up(total, size_max(largest_size, 1));
    while (!may_repeat && total % count != 0) {
        count++;
    }
    return (even_groups){total, size_divide_up(total, count), count};
}

static int64_t group_start(const even_groups *groups, int64_t index)
{
    return size_min(index * groups->size, groups->total - groups->size);
}

static int result_count(const fused_attention *self)
{
    return self->problem->backward ? ATTENTION_PARTS : 1;
}

/* Of one group. */
static fold_size size_of_result(const fused_attention *self, const piece_form *form, int result)
{
    bool is_of_queries = result == ATTENTION_Q;
    return (fold_size){self->samples.size,
                       self->key_heads.size * (is_of_queries ? attention_sharing(self->problem) : 1),
                       is_of_queries ? form->queries : form->keys, self->problem->layout.width};
}

static int64_t rows_in(fold_size size)
{
    return size.samples * size.heads * size.rows;
}

static scratch take_scratch(fused_attention *self, const piece_form *form, trainrt_dtype dtype)
{
    scratch taken = {0};
    for (int result = 0; result < result_count(self); result++) {
        fold_size size = size_of_result(self, form, result);
        taken.results[result] =
            workspace_take(&self->workspace_bytes, rows_in(size) * size.columns * dtype_element_bytes(dtype));
    }
    taken.lse = workspace_take(&self->workspace_bytes,
                               rows_in(size_of_result(self, form, ATTENTION_Q)) * (int64_t)sizeof(float));
    return taken;
}

static void lay_out(fused_attention *self, int64_t cudnn_bytes)
{
    self->workspace_bytes = 0;
    workspace_take(&self->workspace_bytes, cudnn_bytes);
    if (self->problem->backward) {
        int64_t rows = rows_in(size_of_result(self, &self->largest, ATTENTION_Q));
        self->row_sums_at = workspace_take(&self->workspace_bytes, rows * (int64_t)sizeof(float));
    }
    if (!self->is_direct) {
        self->terms = take_scratch(self, &self->largest, TRAINRT_BF16);
        self->sums = take_scratch(self, &self->whole, TRAINRT_F32);
    }
}

/* The call with its results and its lse in the workspace. */
static attention_call in_scratch(const fused_attention *self, attention_call call, const scratch *at,
                                 const piece_form *form, trainrt_dtype dtype)
{
    bool has_addresses = call.workspace != NULL;
    for (int result = 0; result < result_count(self); result++) {
        fold_size size = size_of_result(self, form, result);
        void *data = has_addresses ? offset_by(call.workspace, at->results[result]) : NULL;
        call.results[result] = heads_side_by_side(data, dtype, size.rows, size.heads, size.columns);
    }
    call.lse = number_for_each_row(has_addresses ? offset_by(call.workspace, at->lse) : NULL, form->queries,
                                   size_of_result(self, form, ATTENTION_Q).heads);
    return call;
}

static void move_view(head_view *view, int64_t sample, int64_t head, int64_t row)
{
    if (view->data != NULL) {
        view->data = offset_by(view->data,
                               head_view_offset(view, sample, head, row) * dtype_element_bytes(view->dtype));
    }
}

static attention_call moved(const fused_attention *self, attention_call call, origin to)
{
    head_view *of_queries[] = {call.parts,     call.results, call.bases, &call.lse,
                               &call.lse_base, &call.y,      &call.dy};
    for (size_t i = 0; i < COUNT_OF(of_queries); i++) {
        move_view(of_queries[i], to.sample, to.key_head * attention_sharing(self->problem), to.query);
    }
    for (int part = ATTENTION_K; part <= ATTENTION_V; part++) {
        move_view(&call.parts[part], to.sample, to.key_head, to.key);
        move_view(&call.results[part], to.sample, to.key_head, to.key);
        move_view(&call.bases[part], to.sample, to.key_head, to.key);
    }
    return call;
}

/* cuDNN wants each head's lse at a multiple of 16 bytes. */
static bool can_be_direct(const fused_attention *self)
{
    const piece_form *form = &self->list.pieces[0].form;
    return form->queries == self->whole.queries && form->keys == self->whole.keys && self->list.count == 1 &&
           form->queries % 4 == 0 && self->problem->result_dtype == TRAINRT_BF16 && !self->problem->has_bases;
}

/* Neither cuDNN's part of the workspace nor ours passes the limit, unless one head of keys does. */
static void choose_groups(fused_attention *self)
{
    const attention_problem *problem = self->problem;
    self->samples.size = self->key_heads.size = 1;
    lay_out(self, 0);
    int64_t head_bytes = size_max(self->workspace_bytes, 1);
    for (int32_t i = 0; i < self->list.count && problem->backward; i++) {
        const piece_form *form = &self->list.pieces[i].form;
        head_bytes = size_max(head_bytes, score_gradient_bytes(problem, form->queries, form->keys));
    }
    int64_t key_heads = problem->settings.key_heads;
    int64_t most_key_heads = self->context->settings.workspace_limit_bytes / head_bytes;
    self->samples = group_evenly(problem->layout.batch, most_key_heads / key_heads, !problem->has_bases);
    self->key_heads = group_evenly(key_heads, most_key_heads, !problem->has_bases);
}

/* NULL if there is none yet. */
static const attention_graph *graph_for(const fused_attention *self, const piece_form *form)
{
    for (int32_t i = 0; i < self->graph_count; i++) {
        if (piece_forms_equal(&self->graphs[i].form, form)) {
            return &self->graphs[i];
        }
    }
    return NULL;
}

static trainrt_status add_graph(fused_attention *self, const piece_form *form, bool *found,
                                trainrt_error *error)
{
    attention_graph *added = &self->graphs[self->graph_count++];
    *added = (attention_graph){self->problem, *form, self->samples.size, self->key_heads.size, NULL};
    TRY(dnn_graph_create(self->context, &added->graph, error));
    void *const nowhere[ATTENTION_BACKWARD_DV_BASE + 1] = {0};
    attention_call strides = attention_call_of(self->problem, nowhere, nowhere);
    if (!self->is_direct) {
        strides = in_scratch(self, strides, &self->terms, form, TRAINRT_BF16);
    }
    attention_graph_describe(added, &strides);
    dnn_wishes wishes = {.allows_tensor_cores = true,
                         .workspace_limit_bytes = 2 * self->context->settings.workspace_limit_bytes};
    return dnn_choose_engine(added->graph, wishes, found, error);
}

static trainrt_status plan(fused_attention *self, bool *found, trainrt_error *error)
{
    const piece_list *list = &self->list;
    self->graphs = NEW_ARRAY(attention_graph, list->count);
    if (self->graphs == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->whole = (piece_form){.queries = self->problem->layout.queries, .keys = self->problem->layout.keys};
    for (int32_t i = 0; i < list->count; i++) {
        self->largest.queries = size_max(self->largest.queries, list->pieces[i].form.queries);
        self->largest.keys = size_max(self->largest.keys, list->pieces[i].form.keys);
    }
    self->is_direct = can_be_direct(self);
    choose_groups(self);
    int64_t cudnn_bytes = 0;
    *found = true;
    for (int32_t i = 0; i < list->count && *found; i++) {
        if (graph_for(self, &list->pieces[i].form) == NULL) {
            TRY(add_graph(self, &list->pieces[i].form, found, error));
            cudnn_bytes =
                size_max(cudnn_bytes, dnn_workspace_bytes(self->graphs[self->graph_count - 1].graph));
        }
    }
    lay_out(self, cudnn_bytes);
    return TRAINRT_OK;
}

trainrt_status fused_attention_create(const cuda_context *context, const attention_problem *problem,
                                      const piece_list *list, fused_attention **fused, trainrt_error *error)
{
    *fused = NULL;
    fused_attention *self = NEW(fused_attention);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *self = (fused_attention){.context = context, .problem = problem, .list = *list};
    bool found = false;
    trainrt_status status = plan(self, &found, error);
    if (status == TRAINRT_OK && found) {
        *fused = self;
        return TRAINRT_OK;
    }
    if (status == TRAINRT_OK) {
        cuda_log(context, TRAINRT_NOTE,
                 "cuDNN has no deterministic fused %s attention here, so the plain path runs",
                 problem->backward ? "backward" : "forward");
    }
    fused_attention_destroy(self);
    return status;
}

void fused_attention_destroy(fused_attention *fused)
{
    if (fused == NULL) {
        return;
    }
    for (int32_t i = 0; i < fused->graph_count; i++) {
        dnn_graph_destroy(fused->graphs[i].graph);
    }
    memory_free(fused->graphs);
    memory_free(fused);
}

int64_t fused_attention_workspace_bytes(const fused_attention *fused)
{
    return fused->workspace_bytes;
}

static trainrt_status run_graph(const fused_attention *self, const piece_form *form,
                                const attention_call *call, trainrt_error *error)
{
    void *row_sums = self->problem->backward ? offset_by(call->workspace, self->row_sums_at) : NULL;
    return attention_graph_run(graph_for(self, form), call, row_sums, error);
}

/* The results of `target` become those of `terms` combined with its bases. */
static trainrt_status fold(const fused_attention *self, const piece_form *form, const attention_call *terms,
                           const attention_call *target, trainrt_error *error)
{
    fold_operands lse = {terms->lse, target->lse_base, target->lse};
    bool backward = self->problem->backward;
    for (int result = 0; result < result_count(self); result++) {
        fold_operands values = {terms->results[result], target->bases[result], target->results[result]};
        TRY(attention_fold(self->context, size_of_result(self, form, result), &values, backward ? NULL : &lse,
                           error));
    }
    return backward ? TRAINRT_OK
                    : attention_fold_lse(self->context, size_of_result(self, form, ATTENTION_Q), &lse, error);
}

static trainrt_status run_piece(const fused_attention *self, const attention_piece *piece,
                                const attention_call *group, const attention_call *sums, trainrt_error *error)
{
    origin corner = {.query = piece->first_query, .key = piece->first_key};
    attention_call inputs = moved(self, *group, corner);
    attention_call terms = in_scratch(self, inputs, &self->terms, &piece->form, TRAINRT_BF16);
    if (self->problem->backward) { /* cuDNN takes the piece's lse densely */
        fold_operands copy = {.term = inputs.lse, .result = terms.lse};
        TRY(attention_fold_lse(self->context, size_of_result(self, &piece->form, ATTENTION_Q), &copy, error));
    }
    TRY(run_graph(self, &piece->form, &terms, error));
    attention_call target = moved(self, *sums, corner);
    return fold(self, &piece->form, &terms, &target, error);
}

static trainrt_status run_in_pieces(const fused_attention *self, const attention_call *group,
                                    trainrt_error *error)
{
    attention_call sums = in_scratch(self, (attention_call){.workspace = group->workspace}, &self->sums,
                                     &self->whole, TRAINRT_F32);
    for (int result = 0; result < result_count(self); result++) {
        fold_size size = size_of_result(self, &self->whole, result);
        sums.bases[result] = sums.results[result];
        TRY(cuda_fill(self->context, TRAINRT_F32, rows_in(size) * size.columns, 0.0F,
                      sums.results[result].data, error));
    }
    if (!self->problem->backward) {
        sums.lse_base = sums.lse;
        TRY(cuda_fill(self->context, TRAINRT_F32, rows_in(size_of_result(self, &self->whole, ATTENTION_Q)),
                      -INFINITY, sums.lse.data, error));
    }
    for (int32_t i = 0; i < self->list.count; i++) {
        TRY(run_piece(self, &self->list.pieces[i], group, &sums, error));
    }
    return fold(self, &self->whole, &sums, group, error);
}

trainrt_status fused_attention_run(const fused_attention *fused, const attention_call *call,
                                   trainrt_error *error)
{
    for (int64_t samples = 0; samples < fused->samples.count; samples++) {
        for (int64_t heads = 0; heads < fused->key_heads.count; heads++) {
            origin start = {.sample = group_start(&fused->samples, samples),
                            .key_head = group_start(&fused->key_heads, heads)};
            attention_call group = moved(fused, *call, start);
            TRY(fused->is_direct ? run_graph(fused, &fused->graphs[0].form, &group, error)
                                 : run_in_pieces(fused, &group, error));
        }
    }
    return TRAINRT_OK;
}
