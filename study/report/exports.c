/* Writes each file that the options name. */
#include "study/report/exports.h"

#include "job/files/output_files.h"
#include "study/report/plan_tables.h"
#include "study/report/report.h"
#include "study/report/timeline.h"

trainrt_status exports_save_trace_and_plan(const job_options *options, const trainrt_trace *trace,
                                           const trainrt_plan *plan, trainrt_error *error)
{
    if (options->saved_trace_path) {
        TRY(trainrt_trace_save(trace, options->saved_trace_path, error));
    }
    return options->saved_plan_path ? trainrt_plan_save(plan, options->saved_plan_path, error) : TRAINRT_OK;
}

static trainrt_status either_failure(trainrt_status earlier, trainrt_status later)
{
    return later != TRAINRT_OK ? later : earlier;
}

trainrt_status exports_save_views(const analysis *self, const training_run *run, trainrt_error *error)
{
    const job_options *options = self->options;
    data_table tensors = tensor_table(self);
    data_table ops = op_table(self);
    trainrt_status status = TRAINRT_OK;
    if (options->saved_tensors_path) {
        status = table_save_csv(&tensors, options->saved_tensors_path, error);
    }
    if (options->saved_ops_path) {
        status = either_failure(status, table_save_csv(&ops, options->saved_ops_path, error));
    }
    if (options->saved_timeline_path) {
        status =
            either_failure(status, save_content(options->saved_timeline_path, timeline_write, self, error));
    }
    if (options->report_path) {
        status = either_failure(status, report_save(self, run, options->report_path, error));
    }
    return status;
}

trainrt_status exports_save_run(const training_run *run, trainrt_error *error)
{
    const job_state *job = run->job;
    trainrt_status saved = exports_save_trace_and_plan(job->options, trainrt_trainer_trace(job->trainer),
                                                       trainrt_trainer_plan(job->trainer), error);
    if (!output_files_show_timeline(job->options)) {
        return saved;
    }
    analysis found;
    trainrt_status status = analysis_of_job(job, &found, error);
    if (status == TRAINRT_OK) {
        status = exports_save_views(&found, run, error);
    }
    analysis_release(&found);
    return either_failure(saved, status);
}
