/* Chooses the instruction set and the source of products, from the processor and the environment. */
#include "ops/kernels/cpu/context.h"

#include <omp.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "ops/kernels/cpu/onednn.h"
#include "ops/kernels/cpu/threads.h"

enum { BASELINE, AVX2, AVX512, AVX512_BF16, INSTRUCTION_SET_COUNT };

#ifdef __x86_64__
#define ON_X86(families) families
#else
#define ON_X86(families) NULL
#endif

static const cpu_instructions instruction_sets[INSTRUCTION_SET_COUNT] = {
    [BASELINE] = {"baseline", "baseline", cpu_families_baseline, 25e9, 25e9},
    [AVX2] = {"avx2", "AVX2", ON_X86(cpu_families_avx2), 75e9, 75e9},
    [AVX512] = {"avx512", "AVX-512", ON_X86(cpu_families_avx512), 120e9, 120e9},
    [AVX512_BF16] = {"avx512-bf16", "AVX-512 with bf16", ON_X86(cpu_families_avx512_bf16), 150e9, 300e9},
};

static int best_instruction_set(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        return __builtin_cpu_supports("avx512bf16") ? AVX512_BF16 : AVX512;
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return AVX2;
    }
#endif
    return BASELINE;
}

static bool is_amd(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

static const char *setting_or(const char *variable, const char *fallback)
{
    const char *value = getenv(variable);
    return value != NULL && value[0] != '\0' ? value : fallback;
}

static trainrt_status choose_instructions(cpu_context *context, trainrt_error *error)
{
    const char *cap = setting_or("TRAINRT_CPU_INSTRUCTIONS", "avx512-bf16");
    int best = best_instruction_set();
    for (int set = 0; set < INSTRUCTION_SET_COUNT; set++) {
        if (text_equal(cap, instruction_sets[set].setting)) {
            context->instructions = &instruction_sets[set < best ? set : best];
            return TRAINRT_OK;
        }
    }
    return FAIL(error, TRAINRT_INVALID,
                "TRAINRT_CPU_INSTRUCTIONS is \"%s\"; it can be baseline, avx2, avx512 or avx512-bf16", cap);
}

static trainrt_status choose_products(cpu_context *context, trainrt_error *error)
{
    const char *source = setting_or("TRAINRT_CPU_PRODUCTS", "auto");
    if (text_equal(source, "auto")) {
        /* oneDNN counts on getting every thread that it planned for. */
        bool whole_team = context->threads <= omp_get_thread_limit();
        bool wide = context->instructions >= &instruction_sets[AVX512];
        context->products = wide && whole_team ? PRODUCTS_TUNED : PRODUCTS_OWN;
    } else if (text_equal(source, "onednn")) {
        context->products = PRODUCTS_ONEDNN;
    } else if (!text_equal(source, "own")) {
        return FAIL(error, TRAINRT_INVALID, "TRAINRT_CPU_PRODUCTS is \"%s\"; it can be auto, own or onednn",
                    source);
    }
    if (context->products == PRODUCTS_OWN) {
        return TRAINRT_OK;
    }
    context->onednn_multiplies_bf16 = onednn_multiplies_bf16();
    context->outruns_onednn = is_amd();
    return onednn_engine_create(context->threads, &context->engine, error);
}

trainrt_status cpu_context_create(int32_t threads, cpu_context **context, trainrt_error *error)
{
    *context = NULL;
    if (threads < 1) {
        return FAIL(error, TRAINRT_INVALID, "the cpu device needs at least 1 thread, not %d", threads);
    }
    cpu_context *made = NEW(cpu_context);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    made->threads = threads;
    trainrt_status status = choose_instructions(made, error);
    if (status == TRAINRT_OK) {
        status = choose_products(made, error);
    }
    if (status != TRAINRT_OK) {
        cpu_context_destroy(made);
        return status;
    }
    cpu_start_threads(made);
    *context = made;
    return TRAINRT_OK;
}

void cpu_context_destroy(cpu_context *context)
{
    if (context != NULL) {
        onednn_engine_destroy(context->engine);
        memory_free(context);
    }
}

cpu_abilities cpu_context_abilities(const cpu_context *context)
{
    const cpu_instructions *set = context->instructions;
    bool may_have_amx = context->onednn_multiplies_bf16 && !context->outruns_onednn;
    return (cpu_abilities){.instructions = set->name,
                           .f32_flops_per_s = set->flops_per_s * context->threads,
                           .bf16_flops_per_s = set->bf16_flops_per_s * context->threads,
                           .widening_dtypes = 1U << TRAINRT_F32 | (may_have_amx ? 0 : 1U << TRAINRT_BF16)};
}
