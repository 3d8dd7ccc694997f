/* The defaults that depend on the job, each beside the words in which help gives it. The others are in the
 * rows of table.c. */
#ifndef JOB_OPTIONS_DEFAULTS_H
#define JOB_OPTIONS_DEFAULTS_H

#define SPELLING_OF(number) #number
#define SPELLED(macro) SPELLING_OF(macro)

#define DEFAULT_IMAGE_BATCH 32
#define DEFAULT_SEQUENCE_BATCH 4
#define DEFAULT_BATCH_NOTE                                                                                   \
    SPELLED(DEFAULT_IMAGE_BATCH) " images or " SPELLED(DEFAULT_SEQUENCE_BATCH) " sequences"

#define DEFAULT_TUNING_RATE 2e-5
#define DEFAULT_LORA_RATE 2e-4
#define DEFAULT_RANDOM_WEIGHTS_RATE 1e-3
#define DEFAULT_RATES_NOTE                                                                                   \
    SPELLED(DEFAULT_TUNING_RATE)                                                                             \
    "; with LoRA " SPELLED(DEFAULT_LORA_RATE) "; for random weights " SPELLED(DEFAULT_RANDOM_WEIGHTS_RATE)

#define DEFAULT_ADAMW_WEIGHT_DECAY 0.01
#define DEFAULT_WEIGHT_DECAY_NOTE SPELLED(DEFAULT_ADAMW_WEIGHT_DECAY) " for adamw, 0 for sgd"

/* Without --steps, a run is one epoch. These are the steps where it is not. */
#define DEFAULT_ENDLESS_STEPS 10 /* on synthetic data */
/* The first two steps are profiled, and the rest run under the plan that is made from them. */
#define DEFAULT_PROFILE_STEPS 5
#define DEFAULT_VERIFY_STEPS 4
#define DEFAULT_SWEEP_STEPS 7

#endif
