/* The emulator's settings, its counts, and the failures that it is asked for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "tests/cuda/emulator/internal.h"

static emulator_state state;
static bool is_configured;

emulator_settings emulator_defaults(void)
{
    return (emulator_settings){
        .memory_bytes = 80 * GIB, .gpu_count = 1, .driver_version = CUDART_VERSION, .capability = 90};
}

void emulator_configure(const emulator_settings *settings)
{
    is_configured = true;
    state.settings = *settings;
    state.random = random_start(settings->seed);
    state.has_launched = false;
    state.ruin = cudaSuccess;
    state.report.calls = 0;
    state.report.violations = 0;
    state.report.failed_call = NULL;
}

emulator_state *emulator(void)
{
    if (!is_configured) {
        emulator_settings defaults = emulator_defaults();
        emulator_configure(&defaults);
    }
    return &state;
}

emulator_report emulator_look(void)
{
    return state.report;
}

bool call_fails(const char *name)
{
    const emulator_settings *settings = &emulator()->settings;
    bool fails = ++state.report.calls == settings->failing_call ||
                 (settings->failing_name != NULL && strcmp(name, settings->failing_name) == 0);
    if (fails) {
        state.report.failed_call = name;
    }
    if (settings->is_lost_on_failure && state.report.failed_call != NULL) {
        state.ruin = cudaErrorLaunchFailure;
        return true;
    }
    return fails;
}

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(state.report.last_violation, sizeof state.report.last_violation, format, arguments);
    va_end(arguments);
    state.report.violations++;
    fprintf(stderr, "emulated GPU: %s\n", state.report.last_violation);
}

void *must_allocate(size_t count, size_t item_bytes)
{
    void *block = calloc(count > 0 ? count : 1, item_bytes);
    if (block == NULL) {
        fprintf(stderr, "emulated GPU: out of host memory\n");
        abort();
    }
    return block;
}

void *object_create(size_t bytes)
{
    state.report.live_objects++;
    return must_allocate(1, bytes);
}

void object_destroy(void *object)
{
    state.report.live_objects--;
    free(object);
}
