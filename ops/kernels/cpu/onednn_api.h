/* The few calls in which oneDNN 2 and 3 differ, behind one interface. In version 2 a memory descriptor is a
 * struct and an operation is described in a step of its own; in version 3 both are opaque objects. */
#ifndef OPS_KERNELS_CPU_ONEDNN_API_H
#define OPS_KERNELS_CPU_ONEDNN_API_H

#include <oneapi/dnnl/dnnl.h>

/* A `layout` owns a description of a tensor's memory, and a `layout_view` borrows one. */
#if DNNL_VERSION_MAJOR >= 3
typedef dnnl_memory_desc_t layout;
typedef const_dnnl_memory_desc_t layout_view;
#else
typedef dnnl_memory_desc_t layout;
typedef const dnnl_memory_desc_t *layout_view;
#endif

/* Without this, oneDNN 3.4 and later may choose code whose sums depend on the timing of threads. Earlier
 * versions have no such setting. */
static inline dnnl_status_t demand_determinism(dnnl_primitive_attr_t attributes)
{
#if DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR >= 304
    return dnnl_primitive_attr_set_deterministic(attributes, 1);
#else
    (void)attributes;
    return dnnl_success;
#endif
}

/* Whichever way a convolution goes, its tensors keep their forward names. `bias` may be NULL. */
typedef struct {
    layout_view x, weight, bias, y;
    dnnl_dims_t strides, padding;
    const_dnnl_primitive_attr_t attributes;
    dnnl_engine_t engine;
} convolution_terms;

#if DNNL_VERSION_MAJOR >= 3

static inline dnnl_status_t layout_create(layout *made, int rank, const dnnl_dims_t dims,
                                          dnnl_data_type_t type, dnnl_format_tag_t order)
{
    return dnnl_memory_desc_create_with_tag(made, rank, dims, type, order);
}

static inline layout_view layout_borrow(const layout *owned)
{
    return *owned;
}

static inline void layout_destroy(layout *owned)
{
    dnnl_memory_desc_destroy(*owned);
}

static inline dnnl_status_t append_sum(dnnl_post_ops_t steps)
{
    return dnnl_post_ops_append_sum(steps, 1, 0, dnnl_data_type_undef);
}

static inline dnnl_status_t describe_matmul(dnnl_primitive_desc_t *made, layout_view a, layout_view b,
                                            layout_view bias, layout_view c,
                                            const_dnnl_primitive_attr_t attributes, dnnl_engine_t engine)
{
    return dnnl_matmul_primitive_desc_create(made, engine, a, b, bias, c, attributes);
}

static inline dnnl_status_t describe_forward(dnnl_primitive_desc_t *made, const convolution_terms *t)
{
    return dnnl_convolution_forward_primitive_desc_create(
        made, t->engine, dnnl_forward_training, dnnl_convolution_direct, t->x, t->weight, t->bias, t->y,
        t->strides, NULL, t->padding, t->padding, t->attributes);
}

static inline dnnl_status_t describe_backward_input(dnnl_primitive_desc_t *made, const convolution_terms *t,
                                                    const_dnnl_primitive_desc_t forward)
{
    return dnnl_convolution_backward_data_primitive_desc_create(
        made, t->engine, dnnl_convolution_direct, t->x, t->weight, t->y, t->strides, NULL, t->padding,
        t->padding, forward, t->attributes);
}

static inline dnnl_status_t describe_backward_weight(dnnl_primitive_desc_t *made, const convolution_terms *t,
                                                     const_dnnl_primitive_desc_t forward)
{
    return dnnl_convolution_backward_weights_primitive_desc_create(
        made, t->engine, dnnl_convolution_direct, t->x, t->weight, NULL, t->y, t->strides, NULL, t->padding,
        t->padding, forward, t->attributes);
}

#else

static inline dnnl_status_t layout_create(layout *made, int rank, const dnnl_dims_t dims,
                                          dnnl_data_type_t type, dnnl_format_tag_t order)
{
    return dnnl_memory_desc_init_by_tag(made, rank, dims, type, order);
}

static inline layout_view layout_borrow(const layout *owned)
{
    return owned;
}

static inline void layout_destroy(layout *owned)
{
    (void)owned;
}

static inline dnnl_status_t append_sum(dnnl_post_ops_t steps)
{
    return dnnl_post_ops_append_sum(steps, 1);
}

static inline dnnl_status_t describe_matmul(dnnl_primitive_desc_t *made, layout_view a, layout_view b,
                                            layout_view bias, layout_view c,
                                            const_dnnl_primitive_attr_t attributes, dnnl_engine_t engine)
{
    dnnl_matmul_desc_t operation;
    dnnl_status_t status = dnnl_matmul_desc_init(&operation, a, b, bias, c);
    return status != dnnl_success ? status
                                  : dnnl_primitive_desc_create(made, &operation, attributes, engine, NULL);
}

static inline dnnl_status_t describe_forward(dnnl_primitive_desc_t *made, const convolution_terms *t)
{
    dnnl_convolution_desc_t operation;
    dnnl_status_t status =
        dnnl_convolution_forward_desc_init(&operation, dnnl_forward_training, dnnl_convolution_direct, t->x,
                                           t->weight, t->bias, t->y, t->strides, t->padding, t->padding);
    return status != dnnl_success
               ? status
               : dnnl_primitive_desc_create(made, &operation, t->attributes, t->engine, NULL);
}

static inline dnnl_status_t describe_backward_input(dnnl_primitive_desc_t *made, const convolution_terms *t,
                                                    const_dnnl_primitive_desc_t forward)
{
    dnnl_convolution_desc_t operation;
    dnnl_status_t status = dnnl_convolution_backward_data_desc_init(
        &operation, dnnl_convolution_direct, t->x, t->weight, t->y, t->strides, t->padding, t->padding);
    return status != dnnl_success
               ? status
               : dnnl_primitive_desc_create(made, &operation, t->attributes, t->engine, forward);
}

static inline dnnl_status_t describe_backward_weight(dnnl_primitive_desc_t *made, const convolution_terms *t,
                                                     const_dnnl_primitive_desc_t forward)
{
    dnnl_convolution_desc_t operation;
    dnnl_status_t status = dnnl_convolution_backward_weights_desc_init(
        &operation, dnnl_convolution_direct, t->x, t->weight, NULL, t->y, t->strides, t->padding, t->padding);
    return status != dnnl_success
               ? status
               : dnnl_primitive_desc_create(made, &operation, t->attributes, t->engine, forward);
}

#endif
#endif
