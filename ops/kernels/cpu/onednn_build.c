/* Turns a product into a short list of oneDNN primitives.
 *
 * Activations stay as they lie. A convolution's weights are reordered into the workspace, in whatever layout
 * oneDNN likes, and their gradient is reordered out of it. A base is copied to the output, if it is not
 * there already, and the last primitive adds to the output; a backward convolution cannot, so there it writes
 * to the workspace and a reorder does the adding. */
#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "ops/kernels/cpu/onednn_api.h"
#include "ops/kernels/cpu/onednn_internal.h"
#include "ops/layers/product.h"

enum { MOST_LAYOUTS = 6, STAGING_ALIGNMENT = 256 };

/* What is needed only while a product is built. */
typedef struct {
    onednn_product *product;
    const op_signature *signature;
    dnnl_engine_t engine;
    bool only_tuned;
    dnnl_primitive_attr_t plain;
    dnnl_primitive_attr_t last; /* the same, but adding to the output if there is a base */
    dnnl_post_ops_t sum;
    dnnl_primitive_desc_t forward; /* the hint that backward convolutions ask for */
    layout layouts[MOST_LAYOUTS];
    int layout_count;
} builder;

/* oneDNN names the axes of images and weights in the order N, C, H, W, however they lie in memory. Under the
 * orders of a matrix, all axes but the last count as one. */
static dnnl_status_t describe(builder *b, const tensor_type *type, dnnl_format_tag_t order, layout_view *view)
{
    const int64_t *d = type->dims;
    dnnl_dims_t dims = {d[0], d[3], d[1], d[2]};
    int rank = type->rank;
    if (order == dnnl_ab || order == dnnl_ba) {
        rank = 2;
        dims[order == dnnl_ab ? 0 : 1] = type_elements(type) / type_last_dim(type);
        dims[order == dnnl_ab ? 1 : 0] = type_last_dim(type);
    }
    assert(b->layout_count < MOST_LAYOUTS);
    layout *made = &b->layouts[b->layout_count];
    TRY_DNNL(layout_create(made, rank, dims, type->dtype == TRAINRT_BF16 ? dnnl_bf16 : dnnl_f32, order));
    b->layout_count++;
    *view = layout_borrow(made);
    return dnnl_success;
}

static layout_view layout_of(const primitive_step *s, int argument)
{
    return dnnl_primitive_desc_query_md(s->description, dnnl_query_exec_arg_md, argument);
}

static dnnl_status_t bind(const builder *b, primitive_step *s, int argument, place where)
{
    dnnl_memory_t memory = NULL;
    TRY_DNNL(dnnl_memory_create(&memory, layout_of(s, argument), b->engine, DNNL_MEMORY_NONE));
    s->arguments[s->argument_count] = (dnnl_exec_arg_t){argument, memory};
    s->places[s->argument_count++] = where;
    return dnnl_success;
}

/* oneDNN's reference code is slow, and its paths through a general GEMM allocate packing buffers as they run.
 * The rest is generated for the problem. */
static dnnl_status_t check_tuned(const builder *b, const primitive_step *s)
{
    const char *name = NULL;
    TRY_DNNL(dnnl_primitive_desc_query(s->description, dnnl_query_impl_info_str, 0, (void *)&name));
    bool generated = strncmp(name, "brg", 3) == 0 || strncmp(name, "jit", 3) == 0;
    return generated || !b->only_tuned ? dnnl_success : dnnl_unimplemented;
}

static bool has_bias(const builder *b, bool forward)
{
    return forward && type_is_present(&b->signature->inputs[PRODUCT_BIAS]);
}

/* The orders say which of the two inputs are transposed. */
static dnnl_status_t build_matmul(builder *b, dnnl_format_tag_t first_order, dnnl_format_tag_t second_order,
                                  bool forward)
{
    const op_signature *signature = b->signature;
    layout_view first = NULL;
    layout_view second = NULL;
    layout_view bias = NULL;
    layout_view output = NULL;
    TRY_DNNL(describe(b, &signature->inputs[0], first_order, &first));
    TRY_DNNL(describe(b, &signature->inputs[1], second_order, &second));
    TRY_DNNL(describe(b, &signature->outputs[0], dnnl_ab, &output));
    if (has_bias(b, forward)) {
        tensor_type row = TYPE(TRAINRT_F32, 1, signature->outputs[0].dims[1]);
        TRY_DNNL(describe(b, &row, dnnl_ab, &bias));
    }
    primitive_step *s = &b->product->steps[b->product->step_count++];
    TRY_DNNL(describe_matmul(&s->description, first, second, bias, output, b->last, b->engine));
    TRY_DNNL(check_tuned(b, s));
    TRY_DNNL(bind(b, s, DNNL_ARG_SRC, AT_FIRST));
    TRY_DNNL(bind(b, s, DNNL_ARG_WEIGHTS, AT_SECOND));
    TRY_DNNL(bind(b, s, DNNL_ARG_DST, AT_OUTPUT));
    return bias != NULL ? bind(b, s, DNNL_ARG_BIAS, AT_BIAS) : dnnl_success;
}

static dnnl_status_t build_linear(builder *b)
{
    return build_matmul(b, dnnl_ab, dnnl_ba, true);
}

static dnnl_status_t build_linear_backward_input(builder *b)
{
    return build_matmul(b, dnnl_ab, dnnl_ab, false);
}

static dnnl_status_t build_linear_backward_weight(builder *b)
{
    return build_matmul(b, dnnl_ba, dnnl_ab, false);
}

/* Describes the tensors, and the forward convolution on them. */
static dnnl_status_t describe_convolution(builder *b, const tensor_type *x, tensor_type weight,
                                          const tensor_type *y, convolution_terms *terms)
{
    const convolution_settings *settings = SETTINGS_OF(convolution_settings, b->signature);
    *terms = (convolution_terms){.strides = {settings->stride, settings->stride},
                                 .padding = {settings->padding, settings->padding_width},
                                 .attributes = b->plain,
                                 .engine = b->engine};
    weight.dtype = x->dtype;
    TRY_DNNL(describe(b, x, dnnl_nhwc, &terms->x));
    TRY_DNNL(describe(b, &weight, dnnl_format_tag_any, &terms->weight));
    TRY_DNNL(describe(b, y, dnnl_nhwc, &terms->y));
    b->product->step_count = 2;
    return describe_forward(&b->forward, terms);
}

/* The step that moves weights or their gradient between our layout and the one that `convolution` chose. */
static dnnl_status_t build_reorder(builder *b, primitive_step *s, primitive_step *convolution, int argument)
{
    TRY_DNNL(check_tuned(b, convolution));
    TRY_DNNL(bind(b, convolution, argument, AT_STAGING));
    bool inwards = argument == DNNL_ARG_WEIGHTS;
    layout_view staged = layout_of(convolution, argument);
    layout_view ours = NULL;
    TRY_DNNL(describe(b, inwards ? &b->signature->inputs[1] : &b->signature->outputs[0], dnnl_ohwi, &ours));
    b->product->staging_bytes = size_round_up((int64_t)dnnl_memory_desc_get_size(staged), STAGING_ALIGNMENT);
    TRY_DNNL(dnnl_reorder_primitive_desc_create(&s->description, inwards ? ours : staged, b->engine,
                                                inwards ? staged : ours, b->engine,
                                                inwards ? b->plain : b->last));
    TRY_DNNL(bind(b, s, DNNL_ARG_FROM, inwards ? AT_SECOND : AT_STAGING));
    return bind(b, s, DNNL_ARG_TO, inwards ? AT_STAGING : AT_OUTPUT);
}

static dnnl_status_t build_conv2d(builder *b)
{
    const tensor_type *inputs = b->signature->inputs;
    primitive_step *steps = b->product->steps;
    convolution_terms terms;
    TRY_DNNL(
        describe_convolution(b, &inputs[PRODUCT_X], inputs[PRODUCT_WEIGHT], b->signature->outputs, &terms));
    if (has_bias(b, true)) {
        TRY_DNNL(describe(b, &inputs[PRODUCT_BIAS], dnnl_a, &terms.bias));
    }
    TRY_DNNL(describe_forward(&steps[1].description, &terms));
    TRY_DNNL(bind(b, &steps[1], DNNL_ARG_SRC, AT_FIRST));
    TRY_DNNL(bind(b, &steps[1], DNNL_ARG_DST, AT_OUTPUT));
    if (terms.bias != NULL) {
        TRY_DNNL(bind(b, &steps[1], DNNL_ARG_BIAS, AT_BIAS));
    }
    return build_reorder(b, &steps[0], &steps[1], DNNL_ARG_WEIGHTS);
}

static dnnl_status_t build_addition(builder *b, layout_view both)
{
    primitive_step *s = &b->product->steps[b->product->step_count++];
    b->product->addend_bytes = size_round_up(type_bytes(b->signature->outputs), STAGING_ALIGNMENT);
    TRY_DNNL(dnnl_reorder_primitive_desc_create(&s->description, both, b->engine, both, b->engine, b->last));
    TRY_DNNL(bind(b, s, DNNL_ARG_FROM, AT_ADDEND));
    return bind(b, s, DNNL_ARG_TO, AT_OUTPUT);
}

static dnnl_status_t build_conv2d_backward_input(builder *b)
{
    const tensor_type *dy = &b->signature->inputs[PRODUCT_BACKWARD_DY];
    const tensor_type *weight = &b->signature->inputs[PRODUCT_BACKWARD_OTHER];
    bool has_base = b->product->base_input >= 0;
    if (has_base && convolution_is_pointwise(b->signature, weight)) {
        return build_linear_backward_input(b);
    }
    primitive_step *steps = b->product->steps;
    convolution_terms terms;
    TRY_DNNL(describe_convolution(b, b->signature->outputs, *weight, dy, &terms));
    TRY_DNNL(describe_backward_input(&steps[1].description, &terms, b->forward));
    TRY_DNNL(bind(b, &steps[1], DNNL_ARG_DIFF_DST, AT_FIRST));
    TRY_DNNL(bind(b, &steps[1], DNNL_ARG_DIFF_SRC, has_base ? AT_ADDEND : AT_OUTPUT));
    TRY_DNNL(build_reorder(b, &steps[0], &steps[1], DNNL_ARG_WEIGHTS));
    return has_base ? build_addition(b, terms.x) : dnnl_success;
}

static dnnl_status_t build_conv2d_backward_weight(builder *b)
{
    const tensor_type *inputs = b->signature->inputs;
    primitive_step *steps = b->product->steps;
    convolution_terms terms;
    TRY_DNNL(describe_convolution(b, &inputs[PRODUCT_BACKWARD_OTHER], b->signature->outputs[0],
                                  &inputs[PRODUCT_BACKWARD_DY], &terms));
    TRY_DNNL(describe(b, b->signature->outputs, dnnl_format_tag_any, &terms.weight));
    TRY_DNNL(describe_backward_weight(&steps[0].description, &terms, b->forward));
    TRY_DNNL(bind(b, &steps[0], DNNL_ARG_DIFF_DST, AT_FIRST));
    TRY_DNNL(bind(b, &steps[0], DNNL_ARG_SRC, AT_SECOND));
    return build_reorder(b, &steps[1], &steps[0], DNNL_ARG_DIFF_WEIGHTS);
}

typedef struct {
    const char *op;
    dnnl_status_t (*build)(builder *b);
    int32_t base_input;
} product_kind;

static const product_kind kinds[] = {
    {"linear", build_linear, PRODUCT_BASE},
    {"linear_backward_input", build_linear_backward_input, PRODUCT_BACKWARD_BASE},
    {"linear_backward_weight", build_linear_backward_weight, PRODUCT_BACKWARD_BASE},
    {"conv2d", build_conv2d, -1},
    {"conv2d_backward_input", build_conv2d_backward_input, PRODUCT_BACKWARD_BASE},
    {"conv2d_backward_weight", build_conv2d_backward_weight, PRODUCT_BACKWARD_BASE},
};

static dnnl_status_t create_attributes(dnnl_primitive_attr_t *attributes)
{
    TRY_DNNL(dnnl_primitive_attr_create(attributes));
    TRY_DNNL(dnnl_primitive_attr_set_fpmath_mode(*attributes, dnnl_fpmath_mode_strict));
    TRY_DNNL(demand_determinism(*attributes));
    return dnnl_primitive_attr_set_scratchpad_mode(*attributes, dnnl_scratchpad_mode_user);
}

static dnnl_status_t build(builder *b, const product_kind *kind)
{
    onednn_product *product = b->product;
    TRY_DNNL(create_attributes(&b->plain));
    TRY_DNNL(create_attributes(&b->last));
    if (product->base_input >= 0) {
        TRY_DNNL(dnnl_post_ops_create(&b->sum));
        TRY_DNNL(append_sum(b->sum));
        TRY_DNNL(dnnl_primitive_attr_set_post_ops(b->last, b->sum));
    }
    TRY_DNNL(kind->build(b));
    for (primitive_step *s = product->steps; s < product->steps + product->step_count; s++) {
        int64_t bytes = (int64_t)dnnl_memory_desc_get_size(layout_of(s, DNNL_ARG_SCRATCHPAD));
        product->scratch_bytes = size_max(product->scratch_bytes, bytes);
        if (bytes > 0) {
            TRY_DNNL(bind(b, s, DNNL_ARG_SCRATCHPAD, AT_SCRATCH));
        }
        TRY_DNNL(dnnl_primitive_create(&s->primitive, s->description));
    }
    return dnnl_success;
}

static void clear_builder(builder *b)
{
    for (int i = 0; i < b->layout_count; i++) {
        layout_destroy(&b->layouts[i]);
    }
    dnnl_primitive_desc_destroy(b->forward);
    dnnl_post_ops_destroy(b->sum);
    dnnl_primitive_attr_destroy(b->last);
    dnnl_primitive_attr_destroy(b->plain);
}

/* Whole vectors of channels and whole pairs of rows are the shapes that oneDNN's generated code is made for.
 * Our own takes the rest. */
static bool is_ragged(const op_signature *signature)
{
    enum { VECTOR = 16 };
    const tensor_type *operands[] = {&signature->inputs[0], &signature->inputs[1], &signature->outputs[0]};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        int64_t rows = type_elements(operands[i]) / type_last_dim(operands[i]);
        if (type_last_dim(operands[i]) % VECTOR != 0 || rows < VECTOR || rows % 2 != 0) {
            return true;
        }
    }
    return false;
}

trainrt_status onednn_product_create(onednn_engine *engine, const op_signature *signature, bool only_tuned,
                                     onednn_product **product, trainrt_error *error)
{
    *product = NULL;
    const product_kind *kind = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        kind = text_equal(kinds[i].op, signature->op) ? &kinds[i] : kind;
    }
    if (kind == NULL || (only_tuned && is_ragged(signature))) {
        return TRAINRT_OK;
    }
    builder b = {.product = NEW(onednn_product),
                 .signature = signature,
                 .engine = engine->engine,
                 .only_tuned = only_tuned};
    if (b.product == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    b.product->engine = engine;
    bool has_base = kind->base_input >= 0 && type_is_present(&signature->inputs[kind->base_input]);
    b.product->base_input = has_base ? kind->base_input : -1;

    team_settings found = exchange_team_settings((team_settings){.threads = engine->threads});
    dnnl_status_t status = build(&b, kind);
    exchange_team_settings(found);
    clear_builder(&b);
    if (status == dnnl_success) {
        *product = b.product;
        return TRAINRT_OK;
    }
    onednn_product_destroy(b.product);
    bool declined = status == dnnl_unimplemented || status == dnnl_invalid_arguments;
    return declined ? TRAINRT_OK : onednn_report(status, "prepare a product", error);
}

int64_t onednn_product_workspace_bytes(const onednn_product *product)
{
    return product->staging_bytes + product->addend_bytes + product->scratch_bytes;
}

void onednn_product_destroy(onednn_product *product)
{
    if (product == NULL) {
        return;
    }
    for (primitive_step *s = product->steps; s < product->steps + MOST_STEPS; s++) {
        for (int i = 0; i < s->argument_count; i++) {
            dnnl_memory_destroy(s->arguments[i].memory);
        }
        dnnl_primitive_destroy(s->primitive);
        dnnl_primitive_desc_destroy(s->description);
    }
    memory_free(product);
}
