/* The folder that --out names: its layout, and a run's claim to it. */
#ifndef CLI_OUT_FOLDER_H
#define CLI_OUT_FOLDER_H

#include "cli/files.h"
#include "cli/options.h"

/* At the top. A run changes nothing there but these. */
#define METRICS_FILE "metrics.jsonl"
#define CHECKPOINT_FOLDER "checkpoints"
#define CONFIG_FILES "@(config.json|adapter_config.json)"
#define TOKENIZER_FILES                                                                                      \
    "@(tokenizer.json|tokenizer.model|tokenizer_config.json|special_tokens_map.json|added_tokens.json|"      \
    "vocab.json|vocab.txt|merges.txt|chat_template.jinja|chat_template.json)"
#define PREPROCESSOR_FILE "preprocessor_config.json"
#define ADAPTER_BASE_FILE "base_config.json"
#define WEIGHT_FILES "@(?(adapter_)model.safetensors|model-*-of-*.safetensors|model.safetensors.index.json)"
#define MODEL_FILES                                                                                          \
    "@(" CONFIG_FILES "|" WEIGHT_FILES "|" TOKENIZER_FILES "|" PREPROCESSOR_FILE "|" ADAPTER_BASE_FILE       \
    "|processor_config.json|generation_config.json)"

/* Beside the checkpoints. The lock also marks the folder as a run's. The receipt follows a whole export. */
#define CHECKPOINT_FILES "step-+([0-9]).ckpt"
#define LOCK_FILE "trainrt.lock"
#define RECEIPT_FILE "exported.txt"
#define STAGING_FOLDER "export"

typedef struct {
    const char *path;
    path_text checkpoints;
    int lock; /* a descriptor, or -1 */
    /* What is taken away again if the run never begins. */
    int32_t made_folders; /* counted up from `checkpoints` */
    bool made_lock;
} out_folder;

/* Makes the folder if need be, and locks it. It fails if the folder cannot be written, is in use, or holds
 * work that the flags do not say what to do with. It destroys nothing. Release it after a failure too. */
trainrt_status out_folder_claim(const options *given, out_folder *folder, trainrt_error *error);
/* Fails if `input`, which the flag names and which may be NULL, would be written over. */
trainrt_status out_folder_check_input(const char *folder, const char *flag, const char *input,
                                      trainrt_error *error);
/* Once nothing stands in the run's way: removes what a killed run left half done, and with `overwrites` the
 * earlier checkpoints. An earlier model stays until the export replaces it. */
trainrt_status out_folder_begin(out_folder *folder, bool overwrites, trainrt_error *error);
void out_folder_release(out_folder *folder);

#endif
