/* oneDNN's engine, and running products on it with our threads and our floating-point mode. */
#include "ops/kernels/cpu/onednn.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "ops/kernels/cpu/onednn_internal.h"
#include "ops/layers/product.h"

trainrt_status onednn_report(dnnl_status_t status, const char *action, trainrt_error *error)
{
    if (status == dnnl_success) {
        return TRAINRT_OK;
    }
    if (status == dnnl_out_of_memory) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return FAIL(error, TRAINRT_DEVICE_ERROR,
                "oneDNN could not %s (%s); TRAINRT_CPU_PRODUCTS=own does without it", action,
                dnnl_status2str(status));
}

/* ---- The engine and its threads ---- */

bool onednn_multiplies_bf16(void)
{
    unsigned needed = dnnl_cpu_isa_avx512_core_bf16;
    return ((unsigned)dnnl_get_effective_cpu_isa() & needed) == needed;
}

trainrt_status onednn_engine_create(int32_t threads, onednn_engine **engine, trainrt_error *error)
{
    onednn_engine *made = *engine = NEW(onednn_engine);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    made->threads = threads;
    made->found_modes = NEW_ARRAY(float_mode, threads);
    if (made->found_modes == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    /* We keep each primitive for as long as it is needed, and the cache would keep its code beyond that. */
    TRY(onednn_report(dnnl_set_primitive_cache_capacity(0), "start", error));
    TRY(onednn_report(dnnl_engine_create(&made->engine, dnnl_cpu, 0), "start", error));
    return onednn_report(dnnl_stream_create(&made->stream, made->engine, dnnl_stream_default_flags), "start",
                         error);
}

void onednn_engine_destroy(onednn_engine *engine)
{
    if (engine == NULL) {
        return;
    }
    if (engine->stream != NULL) {
        dnnl_stream_destroy(engine->stream);
    }
    if (engine->engine != NULL) {
        dnnl_engine_destroy(engine->engine);
    }
    memory_free(engine->found_modes);
    memory_free(engine);
}

team_settings exchange_team_settings(team_settings wanted)
{
    team_settings found = {omp_get_max_threads(), omp_get_dynamic()};
    omp_set_num_threads(wanted.threads);
    omp_set_dynamic(wanted.dynamic);
    return found;
}

static void flush_team_denormals(onednn_engine *engine)
{
#pragma omp parallel num_threads(engine->threads)
    engine->found_modes[omp_get_thread_num()] = flush_denormals();
}

static void restore_team_modes(const onednn_engine *engine)
{
#pragma omp parallel num_threads(engine->threads)
    restore_float_mode(engine->found_modes[omp_get_thread_num()]);
}

/* ---- Running a product ---- */

static dnnl_status_t run_steps(const onednn_product *product, const op_call *call)
{
    char *workspace = call->workspace;
    void *addresses[PLACE_COUNT] = {
        [AT_FIRST] = call->inputs[0],
        [AT_SECOND] = call->inputs[1],
        [AT_BIAS] = call->inputs[PRODUCT_BIAS],
        [AT_OUTPUT] = call->outputs[0],
        [AT_STAGING] = workspace,
        [AT_ADDEND] = product->addend_bytes > 0 ? workspace + product->staging_bytes : NULL,
        [AT_SCRATCH] =
            product->scratch_bytes > 0 ? workspace + product->staging_bytes + product->addend_bytes : NULL,
    };
    for (const primitive_step *s = product->steps; s < product->steps + product->step_count; s++) {
        for (int i = 0; i < s->argument_count; i++) {
            TRY_DNNL(dnnl_memory_set_data_handle(s->arguments[i].memory, addresses[s->places[i]]));
        }
        TRY_DNNL(
            dnnl_primitive_execute(s->primitive, product->engine->stream, s->argument_count, s->arguments));
    }
    return dnnl_stream_wait(product->engine->stream);
}

static void copy_base(const op_call *call, int64_t first, int64_t end)
{
    int64_t bytes = dtype_element_bytes(call->signature->outputs[0].dtype);
    const char *base = call->inputs[call->signature->input_count - 1];
    memcpy((char *)call->outputs[0] + first * bytes, base + first * bytes, (size_t)((end - first) * bytes));
}

trainrt_status onednn_product_run(const onednn_product *product, const op_call *call, trainrt_error *error)
{
    if (product->base_input >= 0 && call->inputs[product->base_input] != call->outputs[0]) {
        cpu_for_ranges(call, type_elements(call->signature->outputs), 1, copy_base);
    }
    team_settings found = exchange_team_settings((team_settings){.threads = product->engine->threads});
    flush_team_denormals(product->engine);
    float_mode mode = flush_denormals(); /* LLVM's OpenMP gives each team the mode of its caller */
    dnnl_status_t status = run_steps(product, call);
    restore_float_mode(mode);
    restore_team_modes(product->engine);
    exchange_team_settings(found);
    return onednn_report(status, "run a product", error);
}
