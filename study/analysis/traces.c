/* Loads and plans traces. */
#include "study/analysis/traces.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/size.h"
#include "job/setup/overview.h"
#include "study/machines/machines.h"

static trainrt_status check_peak(const char *flag, int64_t peak_bytes, double limit_bytes,
                                 trainrt_error *error)
{
    if (limit_bytes > 0 && (double)peak_bytes > limit_bytes) {
        return FAIL(error, TRAINRT_DOES_NOT_FIT, "the saved plan needs a %s of %s (%" PRId64 " bytes)", flag,
                    size_format(peak_bytes).text, peak_bytes);
    }
    return TRAINRT_OK;
}

static trainrt_status load_plan(const job_options *options, const trainrt_trace *trace, trainrt_plan **plan,
                                trainrt_error *error)
{
    overview facts;
    TRY(trainrt_plan_load(trace, options->plan_path, plan, error));
    TRY(overview_of_plan(trace, *plan, &facts, error));
    double budget_bytes =
        (double)options->budget.bytes + options->budget.share * (double)facts.trace.unconstrained_bytes;
    TRY(check_peak("--budget", facts.plan.device_peak_bytes, budget_bytes, error));
    TRY(check_peak("--disk-budget", facts.plan.disk_peak_bytes, (double)options->disk_budget_bytes, error));
    return check_peak("--host-budget", facts.plan.host_peak_bytes, (double)options->host_budget_bytes, error);
}

/* A machine gives its memories and its link where the options do not. The ops keep the trace's times. */
static trainrt_status take_machine(job_options *wanted, event_sink *events, trainrt_machine_report *report,
                                   trainrt_error *error)
{
    trainrt_machine *machine;
    TRY(machines_open(wanted, events, &machine, error));
    trainrt_status status = machine ? trainrt_machine_describe(machine, report, error) : TRAINRT_OK;
    trainrt_machine_destroy(machine);
    if (wanted->budget.bytes == 0 && wanted->budget.share == 0) {
        wanted->budget.bytes = report->memory_bytes;
    }
    if (wanted->host_budget_bytes == 0) {
        wanted->host_budget_bytes = report->host_bytes;
    }
    if (wanted->disk_budget_bytes == 0) {
        wanted->disk_budget_bytes = report->disk_bytes;
    }
    if (wanted->link_bytes_per_s == 0) {
        wanted->link_bytes_per_s = report->in_bytes_per_s;
    }
    return status;
}

static trainrt_status check_disk_budget(const job_options *options, const trainrt_trace *trace,
                                        trainrt_error *error)
{
    trainrt_trace_report report = {.size = sizeof report};
    TRY(options->disk_budget_bytes > 0 ? trainrt_trace_describe(trace, &report, error) : TRAINRT_OK);
    if (options->disk_budget_bytes > 0 && report.disk_read_bytes_per_s == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "--disk-budget has no meaning for %s, which has no disk below its host; give its link "
                    "disk_read_bytes_per_s and disk_write_bytes_per_s, or name a --machine that has a disk",
                    options->trace_path);
    }
    return TRAINRT_OK;
}

trainrt_status planned_trace_open(const job_options *options, event_sink *events, planned_trace *self,
                                  trainrt_error *error)
{
    *self = (planned_trace){0};
    job_options wanted = *options;
    trainrt_machine_report machine = {.size = sizeof machine};
    TRY(take_machine(&wanted, events, &machine, error));
    TRY(trainrt_trace_load(wanted.trace_path, &self->trace, error));
    if (wanted.link_bytes_per_s > 0) {
        TRY(trainrt_trace_set_link_speed(self->trace, wanted.link_bytes_per_s, error));
    }
    if (machine.disk_read_bytes_per_s > 0) {
        TRY(trainrt_trace_set_disk_speed(self->trace, machine.disk_read_bytes_per_s,
                                         machine.disk_write_bytes_per_s, error));
    }
    TRY(check_disk_budget(options, self->trace, error));
    trainrt_plan_options planning = job_plan_options(&wanted);
    return wanted.plan_path ? load_plan(&wanted, self->trace, &self->plan, error)
                            : trainrt_plan_create(self->trace, &planning, &self->plan, error);
}

void planned_trace_close(planned_trace *self)
{
    trainrt_plan_destroy(self->plan);
    trainrt_trace_destroy(self->trace);
}
