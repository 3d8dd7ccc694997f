/* The helpers of the tests that run on the emulated GPU. */
#include "tests/cuda/support.h"

#include <stdio.h>

#include "base/text.h"

void use_emulator(emulator_settings settings)
{
    assert_int_equal(setenv("TRAINRT_CUDA_MODULE", EMULATED_MODULE, 1), 0);
    emulator_configure(&settings);
}

void use_emulator_with_seed(uint64_t seed)
{
    emulator_settings settings = emulator_defaults();
    settings.seed = seed;
    use_emulator(settings);
}

/* A card has a workspace limit of a 512th of its memory. */
void use_card_with_limit(int64_t workspace_limit_bytes)
{
    emulator_settings settings = emulator_defaults();
    settings.memory_bytes = 512 * workspace_limit_bytes;
    use_emulator(settings);
}

void assert_emulator_clean(void)
{
    emulator_report report = emulator_look();
    const char *failed = report.failed_call != NULL ? report.failed_call : "nothing";
    require(report.violations == 0, "%s (%s was made to fail)", report.last_violation, failed);
    require(report.live_objects == 0 && report.pending_work == 0, "%d objects are left (%s was made to fail)",
            (int)report.live_objects, failed);
}

static void keep_message(void *context, trainrt_log_level level, const char *message)
{
    message_log *log = context;
    log->counts[level]++;
    snprintf(log->last, sizeof log->last, "%s", message);
}

trainrt_device_options gpu_options(message_log *log)
{
    return (trainrt_device_options){.size = sizeof(trainrt_device_options),
                                    .name = "cuda",
                                    .log = log != NULL ? keep_message : NULL,
                                    .log_context = log};
}

device *open_gpu(trainrt_device_options options)
{
    device *gpu = NULL;
    assert_ok(device_open(&options, &gpu, &error));
    assert_ok(gpu->methods->allocate_arena(
        gpu, size_min(CONFORMANCE_ARENA_BYTES, gpu->facts.tiers[TIER_DEVICE].free_bytes / 2), &error));
    return gpu;
}

void close_gpu(device *gpu)
{
    device_destroy(gpu);
    assert_emulator_clean();
}

int32_t find_case(const char *op, const char *words)
{
    for (int32_t index = 0, count = conformance_case_count(); index < count; index++) {
        conformance_case described = conformance_describe(index);
        if (text_equal(described.op, op) && test_contains(described.label, words)) {
            return index;
        }
    }
    require(false, "no case of %s has \"%s\"", op, words);
    return -1;
}

void assert_case_passes(device *gpu, int32_t index)
{
    double worst_error;
    assert_ok(conformance_run(gpu, index, &worst_error, &error));
}
