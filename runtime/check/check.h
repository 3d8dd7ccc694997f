/* The parts of trainrt_device_check. Each reports a failure as a finding, so the next one still runs. */
#ifndef RUNTIME_CHECK_CHECK_H
#define RUNTIME_CHECK_CHECK_H

#include "base/error.h"
#include "runtime/devices/device.h"

typedef struct {
    trainrt_finding_handler *handler;
    void *context;
} finding_sink;

void report_finding(const finding_sink *sink, const char *name, trainrt_verdict verdict, double value,
                    const char *format, ...) PRINTF_LIKE(5, 6);

/* These two need an arena of CONFORMANCE_ARENA_BYTES, and overwrite it. */
void check_ops(device *target, const finding_sink *sink);
void check_link(device *target, const finding_sink *sink);

/* It reports nothing for a device without a third tier, and resizes the host. */
void check_disk(device *target, const finding_sink *sink);

/* This one opens the device for itself, through trainers. */
void check_same_bits(const trainrt_device_options *options, const finding_sink *sink);

#endif
