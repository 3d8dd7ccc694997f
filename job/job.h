/* A job: the model, the data and the trainer that the flags describe. */
#ifndef JOB_JOB_H
#define JOB_JOB_H

#include "data/loader.h"
#include "job/options.h"
#include "models/models.h"
#include "trainrt_study.h"

typedef struct {
    int64_t default_steps; /* 0: one epoch, where the data has an end */
    bool evaluates;        /* if the data has a test split */
    bool evaluates_only;   /* then all the data is the test split, and a step is a batch of it */
    bool measures_link;
    bool needs_data; /* trained weights are refused without --data */
    bool saves_run;  /* in the options' folder, which must then hold none of the model's files */
} job_purpose;

typedef struct {
    const options *given; /* outlives the job */
    job_purpose purpose;
    model network;
    dataset *data;
    data_loader *loader;
    trainrt_machine *machine; /* NULL for the real device */
    trainrt_graph *graph;
    trainrt_trainer *trainer;
    int64_t batch_size; /* of one part */
    int64_t parts;      /* of an update */
    int64_t steps;
    double learning_rate;
    data_split test_split;
    int64_t test_batches;      /* 0 if the job does not evaluate */
    uint64_t test_fingerprint; /* of the test split, once keeper_check has set it */
    /* The trainer can evaluate even without a test split, to find an update that diverged before it is saved.
     */
    bool checks_state;
    bool is_unlimited; /* the trainer has no budget */
    void *piece;       /* through which a batch passes on its way to the trainer */
} job;

/* Checks the flags and the data, and plans. It allocates no tensor. */
trainrt_status job_create(const options *given, job_purpose purpose, job **work, trainrt_error *error);
/* The same in two halves: all but the trainer, and then the trainer with its plan. */
trainrt_status job_open(const options *given, job_purpose purpose, job **work, trainrt_error *error);
trainrt_status job_plan(job *work, trainrt_error *error);
void job_destroy(job *work);

/* Starts over with a new trainer, under other limits and without a saved plan. After a failure the job has no
 * trainer, and this may be called again. */
trainrt_status job_restart(job *work, const trainrt_plan_options *planning, trainrt_error *error);
/* Allocates the arena and loads the model's weights. */
trainrt_status job_start(job *work, trainrt_error *error);

/* What the flags ask of the planner and of the device. They point into `given`. */
trainrt_plan_options planning_of(const options *given);
trainrt_device_options device_of(const options *given);

#endif
