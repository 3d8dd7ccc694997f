/* The folder that --out names: its layout, and a run's claim to it. */
#ifndef JOB_FILES_OUT_FOLDER_H
#define JOB_FILES_OUT_FOLDER_H

#include "job/events/events.h"
#include "job/files/files.h"
#include "job/options/options.h"

/* At the top. A run changes nothing there but these. */
#define METRICS_FILE "metrics.jsonl"
#define CHECKPOINT_FOLDER "checkpoints"
#define CONFIG_FILES "@(config.json|adapter_config.json)"
#define TEMPLATE_FOLDER "additional_chat_templates"
#define TOKENIZER_FILES                                                                                      \
    "@(tokenizer?(.[0-9]*).json|tokenizer.model?(.*)|tokenizer_config.json|special_tokens_map.json|"         \
    "added_tokens.json|vocab.json|vocab.txt|merges.txt|tekken.json|tiktoken.model|chat_template.jinja|"      \
    "chat_template.json|" TEMPLATE_FOLDER ")"
#define PREPROCESSOR_FILE "preprocessor_config.json"
#define ADAPTER_BASE_FILE "base_config.json"
#define WEIGHT_FILES "@(?(adapter_)model.safetensors|model-*-of-*.safetensors|model.safetensors.index.json)"
#define MODEL_FILES                                                                                          \
    "@(" CONFIG_FILES "|" WEIGHT_FILES "|" TOKENIZER_FILES "|" PREPROCESSOR_FILE "|" ADAPTER_BASE_FILE       \
    "|processor_config.json|video_preprocessor_config.json|audio_tokenizer_config.json|"                     \
    "generation_config.json)"
#define TOP_FILES "@(" METRICS_FILE "|" MODEL_FILES ")"

/* Beside the checkpoints. The lock also marks the folder as a run's. The receipt follows a whole export. */
#define CHECKPOINT_FILES "step-+([0-9]).ckpt"
#define LOCK_FILE "trainrt.lock"
#define RECEIPT_FILE "exported.txt"
#define STAGING_FOLDER "export"
/* With --overwrite, the new run's metrics and first checkpoint lie here until that checkpoint is whole. So
 * the folder always holds one run: the earlier one until then, and the new one afterwards. */
#define REPLACEMENT_FOLDER "replacement"

typedef struct {
    const char *path;
    path_text chosen_path; /* which `path` points to, if --out was not given */
    path_text checkpoints;
    int lock;          /* a descriptor, or -1 */
    bool replaces_run; /* an earlier run is still there, and goes with the first checkpoint */
    /* What is taken away again if the run never begins. */
    uint64_t made_folders; /* a bit for each part of the path of `checkpoints`, from its end */
    bool made_lock;
    bool made_replacement;
} out_folder;

/* Whether a run in `folder` may write or remove the file at `path`. */
bool out_folder_owns(const char *folder, const char *path);

/* As files_remove, but TEMPLATE_FOLDER goes with its files. */
trainrt_status out_folder_remove_files(const char *folder, const char *pattern, trainrt_error *error);

/* Makes the folder if need be, and locks it. Without --out it chooses one, and points the options to it. It
 * fails if the folder cannot be written, is in use, or holds inputs or work that the options do not say what
 * to do with. Release it after a failure too. */
trainrt_status out_folder_claim(job_options *options, event_sink *events, out_folder *folder,
                                trainrt_error *error);
/* Removes what a killed run left half written. */
trainrt_status out_folder_remove_drafts(const out_folder *folder, trainrt_error *error);
/* Once nothing stands in the run's way. The folder then stays. */
trainrt_status out_folder_begin(out_folder *folder, trainrt_error *error);
/* Where the run writes these now. */
path_text out_folder_metrics_path(const out_folder *folder);
path_text out_folder_checkpoint_path(const out_folder *folder, const char *name);
/* After the first checkpoint, with `replaces_run`: puts the new run in the place of the earlier one's
 * checkpoints and metrics. An earlier model stays until the export replaces it. */
trainrt_status out_folder_replace_run(out_folder *folder, trainrt_error *error);
void out_folder_release(out_folder *folder);

#endif
