/* trainrt's jobs: all that the `trainrt` command does, for a program.
 *
 * A job is one command with its options. Create it, set options by the names of the command's flags, and run
 * it. It tells what happens by events, and ends with a result. examples/finetune.c shows the whole of that.
 *
 * The conventions are those of trainrt.h. Messages name an option as its flag, such as --budget. Numbers are
 * read and written with a decimal point, whatever the program's locale. */
#ifndef TRAINRT_JOB_H
#define TRAINRT_JOB_H

#include "trainrt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Fields ----
 *
 * The named values of an event or a result. They are the members of the objects that `--json` prints, which
 * docs/training.md and docs/studies.md list. */

typedef struct trainrt_fields trainrt_fields;

typedef enum trainrt_field_kind {
    TRAINRT_FIELD_TEXT = 0,
    TRAINRT_FIELD_INTEGER = 1,
    TRAINRT_FIELD_NUMBER = 2,
    TRAINRT_FIELD_BOOLEAN = 3,
    TRAINRT_FIELD_INTEGERS = 4,
} trainrt_field_kind;

/* What it points to lasts as long as the fields. */
typedef struct trainrt_field {
    size_t size;
    const char *name;
    trainrt_field_kind kind;
    const char *text; /* it may come from a user's file, and need not be UTF-8 */
    int64_t integer;  /* a boolean is 0 or 1 */
    double number;    /* it need not be finite */
    const int32_t *integers;
    int64_t integer_count;
} trainrt_field;

/* NULL has no fields, in all of these. */
TRAINRT_API int32_t trainrt_fields_count(const trainrt_fields *fields);
TRAINRT_API trainrt_status trainrt_fields_at(const trainrt_fields *fields, int32_t index,
                                             trainrt_field *field, trainrt_error *error);
/* The number, integer or boolean of that name; NaN if there is none. */
TRAINRT_API double trainrt_fields_number(const trainrt_fields *fields, const char *name);
/* NULL if there is no text of that name. */
TRAINRT_API const char *trainrt_fields_text(const trainrt_fields *fields, const char *name);

/* ---- Events ----
 *
 *   name          text                               fields
 *   "note"        a sentence
 *   "warning"     a sentence
 *   "info"        a line of the overview or a table
 *   "result"      a line that says the result
 *   "plan"                                           trainrt_job_describe's, when a run has a new plan
 *   "begin"                                          none; from now on a stop keeps what is done
 *   "progress"                                       stage ("step" or "test"), done, total, loss, seconds,
 *                                                    units (done in those seconds), unit ("tokens", "images")
 *   "step"                                           step, loss, seconds, lr
 *   "validation"                                     step, loss, accuracy, and for tokens perplexity
 *   "resumable"                                      out: the run ended early, and "resume" goes on with it
 *   "summary"                                        the result
 *
 * The other events of `--json`, such as "point" and "sample", come by the same names. Pass over names that
 * you do not know. */

/* It lasts only for the handler's call. */
typedef struct trainrt_event {
    size_t size;
    const char *name;
    /* One line for people, or NULL. Names from files stand in it as they are, so escape control characters
     * before it goes to a terminal. */
    const char *text;
    const trainrt_fields *fields; /* or NULL */
} trainrt_event;

/* Called on the thread that called the library. Of the job's functions it may call only trainrt_job_stop. If
 * it fails, a run is saved and ends. */
typedef trainrt_status trainrt_event_handler(void *context, const trainrt_event *event, trainrt_error *error);

/* ---- Options ---- */

typedef enum trainrt_option_kind {
    TRAINRT_OPTION_SWITCH = 0, /* it takes no value */
    TRAINRT_OPTION_INTEGER = 1,
    TRAINRT_OPTION_NUMBER = 2,
    TRAINRT_OPTION_TEXT = 3, /* a name, a path, or a quantity with its unit */
} trainrt_option_kind;

/* Its strings last as long as the library. */
typedef struct trainrt_option_report {
    size_t size;
    const char *name; /* the flag without its first two dashes, such as "host-budget" */
    trainrt_option_kind kind;
    const char *value_name; /* such as "SIZE|none"; NULL for a switch */
    const char *section;    /* the heading under which help lists it */
    const char *help;
    const char *default_text; /* the default value, or words for one that depends on the job; may be NULL */
    int32_t repeats;          /* not 0: each value adds to a list. Otherwise the last one counts */
    int32_t varies;           /* not 0: in a sweep it takes lists and ranges */
    int32_t is_compared;      /* not 0: a resume is refused if it changes what this option decides */
} trainrt_option_report;

/* The options of all commands, section by section from index 0. */
TRAINRT_API int32_t trainrt_option_count(void);
TRAINRT_API trainrt_status trainrt_option_at(int32_t index, trainrt_option_report *report,
                                             trainrt_error *error);
/* Not 0 if the command of that name takes the option of that name. */
TRAINRT_API int32_t trainrt_command_takes(const char *command, const char *option);
/* The built-in models, from index 0; NULL past the last. */
TRAINRT_API const char *trainrt_model_name(int32_t index);

/* ---- Jobs ---- */

typedef struct trainrt_job trainrt_job;

/* `command` is "train", "eval", "data", "plan", "profile", "verify", "sweep", "check" or "models". `handler`
 * may be NULL. */
TRAINRT_API trainrt_status trainrt_job_create(const char *command, trainrt_event_handler *handler,
                                              void *context, trainrt_job **job, trainrt_error *error);
/* It saves nothing, and frees the run's folder for another job. In a forked child it does nothing, and the
 * calls that return a status are refused. */
TRAINRT_API void trainrt_job_destroy(trainrt_job *job);

/* `value` is what would follow the flag, and NULL for a switch. A value that is refused changes nothing.
 * Options are fixed once the job has been opened or run. */
TRAINRT_API trainrt_status trainrt_job_set(trainrt_job *job, const char *name, const char *value,
                                           trainrt_error *error);

/* Does all that the command does, once. For "train" that is to resume if asked, train with validations and
 * checkpoints, export the model, and write the report and the other files that the options name.
 *
 * If this or one of the calls under "A job piece by piece" fails in its work, and not by refusing its
 * arguments or the job's state, the job can only be described and destroyed. */
TRAINRT_API trainrt_status trainrt_job_run(trainrt_job *job, trainrt_error *error);

/* Asks the job to end as soon as it can without loss, and returns at once. A signal handler or another thread
 * may call it. Opening and planning go on to their ends. Training finishes its step and saves a checkpoint.
 * That is no failure: the result then has the field "interrupted". A job that was stopped stays so; to go on,
 * run a new one with "resume". */
TRAINRT_API void trainrt_job_stop(trainrt_job *job);

/* The fields of the event "summary", which last as long as the job. A job that was stopped before it had
 * anything to tell has only "interrupted". It is NULL before the job has run, and after a failure, unless the
 * job got as far as its summary, as when only a report could not be written. */
TRAINRT_API const trainrt_fields *trainrt_job_result(const trainrt_job *job);

/* ---- A job piece by piece ----
 *
 * For a loop of your own, or for the data alone. Each of these calls first does those before it that it
 * needs, and trainrt_job_run goes on from where they left off. */

/* Opens the model and the data, and makes no trainer. A "train" job also claims its folder, so read batches
 * with a "plan" job, which takes the same options and writes nothing there. "eval" and "data" open too. */
TRAINRT_API trainrt_status trainrt_job_open(trainrt_job *job, trainrt_error *error);

/* What is known so far of a job that is open. The fields last until the next call on the job.
 * - model, batch, accumulate, lr and validation_batches;
 * - steps, of the whole run, and steps_taken, which is 0 until the job has begun;
 * - samples and test_samples, of data with an end, and out, of a run that is saved;
 * - once it is planned, the summary's fields about memory and time, such as predicted_step_seconds. */
TRAINRT_API trainrt_status trainrt_job_describe(trainrt_job *job, const trainrt_fields **fields,
                                                trainrt_error *error);

/* Its arrays last until the next call on the job. */
typedef struct trainrt_batch {
    size_t size;
    /* Tokens are i32, by sample and position. Pixels are f32, by sample, row, column and channel. */
    const void *inputs;
    trainrt_dtype input_dtype;
    trainrt_shape input_shape;
    /* One for each position, image or pixel. A language model's target is the token that follows its
     * position. A negative target is ignored. */
    const int32_t *targets;
    trainrt_shape target_shape;
} trainrt_batch;

/* Reads in any order, and changes nothing. In the split "train", batch N is all that the step of index N
 * trains on, and N counts on through the epochs. "validation" has `validation_batches` batches. */
TRAINRT_API trainrt_status trainrt_job_read_batch(trainrt_job *job, const char *split, int64_t index,
                                                  trainrt_batch *batch, trainrt_error *error);

/* Makes the trainer of a "train" or "eval" job, with its plan. It allocates no tensor. */
TRAINRT_API trainrt_status trainrt_job_plan(trainrt_job *job, trainrt_error *error);
/* NULL until the job is planned. It belongs to the job: read from it, but leave the stepping to the job. Its
 * tensors hold the model's weights only once the job has begun or run. */
TRAINRT_API trainrt_trainer *trainrt_job_trainer(trainrt_job *job);

/* The rest are for "train" jobs. */

/* Loads the model's weights or resumes, and validates as a run does before its first step. It is refused if
 * the job is stopped before that is done. */
TRAINRT_API trainrt_status trainrt_job_begin(trainrt_job *job, trainrt_error *error);
/* The run's next update, with the validation and the checkpoint that are due after it. It is refused after
 * the last step. `report` may be NULL. */
TRAINRT_API trainrt_status trainrt_job_step(trainrt_job *job, trainrt_step_report *report,
                                            trainrt_error *error);
/* Measures the present weights on the validation data. The fields are those of the event "validation", and
 * last until the next call on the job. They are NULL if the job was stopped first. */
TRAINRT_API trainrt_status trainrt_job_validate(trainrt_job *job, const trainrt_fields **fields,
                                                trainrt_error *error);
/* Saves a checkpoint in the run's folder, unless the present state is there already. */
TRAINRT_API trainrt_status trainrt_job_save(trainrt_job *job, trainrt_error *error);
/* Writes the present weights as a Hugging Face model or a PEFT adapter into `folder`, which must not exist
 * yet. A failure leaves no folder, and the job can go on. */
TRAINRT_API trainrt_status trainrt_job_export(trainrt_job *job, const char *folder, trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
