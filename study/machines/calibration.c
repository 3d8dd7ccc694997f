/* Measures this machine by profiling short models that between them use every kernel, at small and large
 * sizes. Nothing here knows how fast a device is: a batch grows until its step takes long enough. */
#include "study/machines/calibration.h"

#include <math.h>

#include "base/text.h"
#include "job/options/table.h"
#include "job/setup/batches.h"

#define PROFILED_STEPS 2
#define LONG_ENOUGH_SECONDS 0.06
#define BATCH_GROWTH 4
#define MOST_GROWTHS 4
/* The smallest model's step is about 25 MFLOP, and the rest would take minutes at this speed. */
#define SLOWEST_PROBE_SECONDS 0.01
#define MOST_PROBES 3
#define MOST_CLOCK_RATIO 50

typedef struct {
    const char *model;
    const char *settings[5];
    int64_t batch;
    int64_t sequence;
    const char *optimizer;
    bool is_also_bf16;
} recipe;

static const recipe probe = {"mlp", {"layers=2", "width=128"}, .batch = 48};

/* The first is large products, and so gives the peak. */
static const recipe recipes[] = {
    {"mlp", {"layers=2", "width=1536"}, .batch = 256, .is_also_bf16 = true},
    {"mlp", {"layers=2", "width=2048"}, .batch = 16, .optimizer = "sgd"},
    {"resnet20", {"blocks=1"}, .batch = 32},
    {"resnet20", {"blocks=1", "width=128", "image=28"}, .batch = 24},
    {"resnet50", {"blocks=1", "classes=100"}, .batch = 2, .is_also_bf16 = true},
    {"resnet18", {"blocks=1", "classes=100"}, .batch = 6},
    {"resnet18", {"blocks=1", "image=96", "classes=100"}, .batch = 12},
    {"vgg16", {"width=32", "image=80", "classes=100"}, .batch = 6},
    {"gpt2", {"layers=1", "vocab=4096"}, .batch = 1, .sequence = 512, .is_also_bf16 = true},
    {"llama-1b", {"layers=1", "width=256", "heads=8", "vocab=2048"}, .batch = 8, .sequence = 128},
    {"bert-base", {"layers=1", "width=128", "heads=4", "vocab=512"}, .batch = 8, .sequence = 128},
    {"lstm", {"layers=1", "width=512", "vocab=512"}, .batch = 32, .sequence = 12},
};

static job_options options_for(const job_options *options, const recipe *wanted, trainrt_dtype dtype)
{
    job_options made = options_defaults();
    made.model = wanted->model;
    made.batch = wanted->batch;
    made.sequence = wanted->sequence;
    made.optimizer = wanted->optimizer ? wanted->optimizer : made.optimizer;
    made.dtype = dtype;
    made.device = options->device;
    made.threads = options->threads;
    made.swap_folder = options->swap_folder;
    for (; wanted->settings[made.settings.count]; made.settings.count++) {
        made.settings.items[made.settings.count] = wanted->settings[made.settings.count];
    }
    return made;
}

static trainrt_status profile(job_state *job, trainrt_machine *machine, double *seconds, trainrt_error *error)
{
    TRY(job_start(job, error));
    trainrt_step_report step = {.size = sizeof step};
    for (int64_t index = 0; index < PROFILED_STEPS; index++) {
        TRY(batches_update(job, index, &step, error));
    }
    trainrt_trace_report trace = {.size = sizeof trace};
    TRY(trainrt_trace_describe(trainrt_trainer_trace(job->trainer), &trace, error));
    *seconds = trace.compute_seconds;
    if (step.seconds > LONG_ENOUGH_SECONDS && step.seconds > MOST_CLOCK_RATIO * trace.compute_seconds) {
        return FAIL(error, TRAINRT_INVALID,
                    "a step takes far longer than its ops say, so this device is emulated or too busy");
    }
    return trainrt_machine_calibrate(machine, job->trainer, error);
}

static trainrt_status run(const job_options *wanted, bool measures_link, event_sink *events,
                          trainrt_machine *machine, double *seconds, trainrt_error *error)
{
    job_state *job;
    job_purpose purpose = {.measures_link = measures_link, .is_quiet = true};
    trainrt_status status = job_create(wanted, purpose, events, &job, error);
    if (status == TRAINRT_OK) {
        status = profile(job, machine, seconds, error);
    }
    job_destroy(job);
    return status;
}

/* On a device with little memory, a batch that does not fit ends the growth. */
static trainrt_status run_growing(job_options wanted, bool measures_link, event_sink *events,
                                  trainrt_machine *machine, trainrt_error *error)
{
    double seconds = 0;
    for (int growth = 0; growth <= MOST_GROWTHS && seconds < LONG_ENOUGH_SECONDS; growth++) {
        trainrt_status status = run(&wanted, measures_link, events, machine, &seconds, error);
        if (status != TRAINRT_OK) {
            return status == TRAINRT_DOES_NOT_FIT ? TRAINRT_OK : status;
        }
        wanted.batch *= BATCH_GROWTH;
    }
    return TRAINRT_OK;
}

static trainrt_status measure(const job_options *options, measurement_extent extent, event_sink *events,
                              trainrt_machine *machine, trainrt_error *error)
{
    if (text_equal(options->device, "ref")) {
        return FAIL(error, TRAINRT_INVALID, "the device ref is for tests, and its speed is not measured");
    }
    job_options smallest = options_for(options, &probe, TRAINRT_F32);
    double seconds = INFINITY;
    for (int i = 0; i < MOST_PROBES && seconds > SLOWEST_PROBE_SECONDS; i++) {
        TRY(run(&smallest, false, events, machine, &seconds, error));
    }
    if (seconds > SLOWEST_PROBE_SECONDS) {
        return FAIL(error, TRAINRT_INVALID,
                    "this device is too slow, or too busy, to be measured in seconds");
    }
    size_t count = extent == MEASURE_ALL ? COUNT_OF(recipes) : 1;
    for (size_t i = 0; i < count; i++) {
        TRY(run_growing(options_for(options, &recipes[i], TRAINRT_F32), extent == MEASURE_ALL, events,
                        machine, error));
        if (recipes[i].is_also_bf16) {
            TRY(run_growing(options_for(options, &recipes[i], TRAINRT_BF16), false, events, machine, error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status calibration_measure(const job_options *options, measurement_extent extent, event_sink *events,
                                   trainrt_machine **machine, trainrt_error *error)
{
    trainrt_device_options device = job_device_options(options, events);
    device.log = NULL;
    TRY(trainrt_machine_create(&device, machine, error));
    trainrt_status status = measure(options, extent, events, *machine, error);
    if (status != TRAINRT_OK) {
        trainrt_machine_destroy(*machine);
        *machine = NULL;
    }
    return status;
}
