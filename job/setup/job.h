/* A job's model, data and trainer, as its options describe them. */
#ifndef JOB_SETUP_JOB_H
#define JOB_SETUP_JOB_H

#include "data/loader.h"
#include "job/events/events.h"
#include "job/options/options.h"
#include "models/models.h"
#include "trainrt_study.h"

/* What the command wants of the job, beyond the options. */
typedef struct {
    int64_t default_steps; /* 0: one epoch, where the data has an end */
    bool validates;        /* between steps, if there is data to validate on */
    bool evaluates_only;   /* all the data is evaluated, and a step is a batch of it */
    bool measures_link;
    bool needs_data; /* trained weights are refused without --data */
    bool saves_run;  /* in the options' folder, which must then hold none of the model's files */
    bool is_quiet;   /* it is one of many, so it sends neither its overview nor its progress */
} job_purpose;

typedef struct {
    const job_options *options; /* these two outlive the job */
    event_sink *events;
    job_purpose purpose;
    model network;
    dataset *data;
    data_loader *loader;
    /* NULL for the real device. To plan for a machine, put it here before job_plan; the job then owns it. */
    trainrt_machine *machine;
    trainrt_graph *graph;
    trainrt_trainer *trainer;
    int64_t batch_size;    /* the samples of one micro-batch */
    int64_t micro_batches; /* in one update */
    int64_t steps;
    data_split validation_split;
    int64_t validation_batches;      /* 0 if the job evaluates nothing */
    uint64_t validation_fingerprint; /* of those batches, once checkpoints_check has set it */
    /* Before a save, one batch is evaluated to find an update that diverged, even without validation data. */
    bool checks_state;
    bool is_unlimited; /* the trainer has no budget */
    void *piece;       /* the buffer through which a batch passes on its way to the trainer */
} job_state;

/* These three come in this order. None allocates a tensor. The job needs job_destroy after a failure too. */
trainrt_status job_open_model(const job_options *options, job_purpose purpose, event_sink *events,
                              job_state **job, trainrt_error *error);
trainrt_status job_open_data(job_state *job, trainrt_error *error);
trainrt_status job_plan(job_state *job, trainrt_error *error);
/* Whether job_plan would find plans, which is much quicker to tell. */
trainrt_status job_check_fit(const job_state *job, trainrt_error *error);
/* The first three at once, for the real device. */
trainrt_status job_create(const job_options *options, job_purpose purpose, event_sink *events,
                          job_state **job, trainrt_error *error);
void job_destroy(job_state *job);

/* Starts over with a new trainer, under other limits and without a saved plan. After a failure the job has no
 * trainer, and this may be called again. */
trainrt_status job_restart(job_state *job, const trainrt_plan_options *planning, trainrt_error *error);
/* Allocates the arena and loads the model's weights. */
trainrt_status job_start(job_state *job, trainrt_error *error);
/* In its place, if a checkpoint is loaded next. It loads the model only if some of its weights are frozen. */
trainrt_status job_start_for_checkpoint(job_state *job, trainrt_error *error);

typedef struct {
    double value;
    const char *suits; /* completes "the default for" */
} default_rate;

default_rate job_default_rate(const job_state *job);
/* The options with what the job has made of those whose default depends on the model or the data. */
job_options job_resolved_options(const job_state *job);

/* What the options ask of the planner and of the device. Both point into the options. */
trainrt_plan_options job_plan_options(const job_options *options);
trainrt_device_options job_device_options(const job_options *options, event_sink *events);

#endif
