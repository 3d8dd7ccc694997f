/* Tests a device on the machine at hand, part by part. */
#include "runtime/check/check.h"

#include <string.h>

#include "base/growable.h"
#include "runtime/check/conformance/conformance.h"

void report_finding(const finding_sink *sink, const char *name, trainrt_verdict verdict, double value,
                    const char *format, ...)
{
    trainrt_error line;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&line, TRAINRT_OK, format, arguments);
    va_end(arguments);
    trainrt_finding finding = {
        .size = sizeof finding, .name = name, .verdict = verdict, .value = value, .text = line.message};
    sink->handler(sink->context, &finding);
}

static trainrt_status check_opened(device *target, const finding_sink *sink, trainrt_error *error)
{
    const device_facts *facts = &target->facts;
    report_finding(sink, "device", TRAINRT_MEASURED, 0, "%s: %s", facts->name, facts->description);
    report_finding(sink, "free_bytes", TRAINRT_MEASURED, (double)facts->tiers[TIER_DEVICE].free_bytes,
                   "%s for the arena; swaps go to %s", size_format(facts->tiers[TIER_DEVICE].free_bytes).text,
                   facts->tiers[TIER_HOST].description);
    int64_t first_headroom_bytes = facts->headroom_bytes;
    TRY(target->methods->allocate_arena(target, CONFORMANCE_ARENA_BYTES, error));
    check_ops(target, sink);
    check_link(target, sink);
    check_disk(target, sink);
    report_finding(sink, "headroom_bytes", TRAINRT_MEASURED, (double)facts->headroom_bytes,
                   "%s outside the arena after all ops have run, and %s before",
                   size_format(facts->headroom_bytes).text, size_format(first_headroom_bytes).text);
    return TRAINRT_OK;
}

trainrt_status trainrt_device_check(const trainrt_device_options *options, trainrt_finding_handler *handler,
                                    void *context, trainrt_error *error)
{
    if (handler == NULL) {
        return FAIL(error, TRAINRT_INVALID, "a check needs a handler for its findings");
    }
    trainrt_device_options whole;
    TRY(growable_read(options, &whole, sizeof whole, "trainrt_device_options", error));
    finding_sink sink = {handler, context};

    /* The ops' tolerances are those of true f32. */
    trainrt_device_options exact = whole;
    exact.allow_tf32 = 0;
    device *target = NULL;
    TRY(device_open(&exact, &target, error));
    char name[sizeof target->facts.name];
    memcpy(name, target->facts.name, sizeof name);
    trainrt_status status = check_opened(target, &sink, error);
    device_destroy(target);
    TRY(status);

    whole.name = name; /* what "auto" chose */
    check_same_bits(&whole, &sink);
    return TRAINRT_OK;
}
