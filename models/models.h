/* Models, built in or from Hugging Face folders. The calls come in this order:
 *
 *   model_open
 *   model_set, model_freeze, model_use_lora    in any order, as the user wishes
 *   model_quantize, model_evaluate_only        likewise
 *   model_describe                             to open the data
 *   model_fit_images, model_fit_classes        for a model that reads images
 *   model_fit_tokens                           for one that reads tokens
 *   model_build                                and make a trainer from the graph
 *   model_bind                                 for each new trainer, before it starts
 *   model_load                                 likewise, unless a checkpoint replaces all its weights
 *   model_export
 *   model_close */
#ifndef MODELS_MODELS_H
#define MODELS_MODELS_H

#include <stdbool.h>

#include "trainrt.h"

/* Every model has these two inputs. A language model's are both batch x sequence of i32. An image model's are
 * f32 pixels, by row, column and channel, and an i32 label for each image or each pixel. A negative target
 * does not count towards the loss. */
#define MODEL_INPUTS "inputs"
#define MODEL_TARGETS "targets"
/* And these f32 scalars as outputs: the mean loss, the right guesses and the targets that counted. */
#define MODEL_LOSS "loss"
#define MODEL_CORRECT "correct"
#define MODEL_COUNT "count"

#define RESNET_STAGES 4

typedef enum { ACTIVATION_GELU_TANH, ACTIVATION_GELU, ACTIVATION_RELU, ACTIVATION_SILU } model_activation;

/* Rotary position embeddings. Positions are divided by `factor`: at all frequencies or, if there is an
 * `original_context`, at the low ones only, as in Llama 3. */
typedef struct {
    double theta;
    double factor;
    int64_t original_context;
    double low_factor;
    double high_factor;
} rotary_settings;

/* The numbers that tell the models of a family apart. A family reads only some of them. */
typedef struct {
    int64_t layers;
    int64_t width;
    double dropout;

    /* Language models */
    int64_t vocabulary;
    int64_t context;
    int64_t mask_id;
    bool has_padding;
    int64_t padding_id; /* looking this token up gives its row no gradient */
    bool has_own_head;  /* else the head is the embedding table */

    /* Image models */
    int64_t image_height;
    int64_t image_width;
    int64_t channels;
    int64_t classes;
    int64_t patch;

    /* Networks of stages */
    int64_t blocks; /* not 0: replaces each count in `stage_blocks` */
    int64_t stage_blocks[RESNET_STAGES];
    int64_t stage_channels[RESNET_STAGES]; /* with 0, they follow from the width */
    bool has_bottlenecks;
    bool strides_in_first_stage;
    bool strides_before_bottleneck;

    /* Transformers */
    int64_t heads;
    int64_t key_heads;     /* with 0, as `heads` */
    int64_t head_features; /* with 0, width / heads */
    int64_t inner_width;   /* of the feed-forward layers */
    int64_t token_types;
    int64_t sliding_window;     /* with 0, none */
    int64_t first_window_layer; /* earlier layers see the whole past */
    model_activation activation;
    rotary_settings rotary;
    double norm_epsilon;
    double weight_deviation;
    double attention_dropout;
    double embedding_dropout;
    bool has_query_bias; /* and those of keys and values */
    bool has_output_bias;
    bool has_inner_bias;
    bool has_head_norm;
} model_settings;

typedef struct model_family model_family;
typedef struct opened_model opened_model;

/* One from model_at or model_find owns nothing, and may be copied and the copy changed. One from model_open
 * needs model_close. */
typedef struct {
    const char *name;
    const char *summary;
    const model_family *family;
    model_settings settings;
    uint32_t chosen_keys; /* those that model_set changed */
    opened_model *opened; /* what model_open adds: the folder, its configuration, freezing and LoRA */
} model;

/* From index 0; NULL past the last. */
const model *model_at(int32_t index);
/* NULL if there is none of that name. */
const model *model_find(const char *name);
bool model_reads_tokens(const model *self);

/* `name` is, in this order of preference:
 * - a built-in model;
 * - a Hugging Face folder, with config.json and safetensors;
 * - a folder with a PEFT LoRA adapter, whose base model is opened in turn;
 * - a config.json alone, under any name: that model, with random weights;
 * - a hub name such as "openai-community/gpt2", which is looked up in the local cache and never fetched.
 * `log` may be NULL. Later calls use it too. After a failure `self` is all zero. */
trainrt_status model_open(const char *name, trainrt_log *log, void *log_context, model *self,
                          trainrt_error *error);
/* The same for an adapter whose base has moved. `base_name` is a folder or a hub name, or NULL for the base
 * that the adapter names. */
trainrt_status model_open_with_base(const char *name, const char *base_name, trainrt_log *log,
                                    void *log_context, model *self, trainrt_error *error);
/* Takes a model that is all zero, or built in, as well. */
void model_close(model *self);

typedef trainrt_status model_file_visitor(const char *path, void *context, trainrt_error *error);
/* Visits every file and folder that the model was opened from, those of an adapter's base included, until the
 * visitor fails. A path may come twice, and may be a symbolic link. A configuration that was named alone does
 * not bring its folder. */
trainrt_status model_visit_files(const model *self, model_file_visitor *visitor, void *context,
                                 trainrt_error *error);

typedef enum {
    MODEL_NEXT_TOKEN,   /* the target at a position is the token that follows it */
    MODEL_MASKED_TOKEN, /* some inputs are replaced by `mask_id`; the target there is the token that was
                           hidden, and negative elsewhere */
    MODEL_LABEL,        /* the targets are batch */
    MODEL_PIXEL_LABELS, /* the targets are batch x height x width */
} model_task;

/* Its strings last until model_close. The sizes of vocabulary, images and classes are in `settings`. */
typedef struct {
    model_task task;
    int32_t mask_id;
    int64_t default_sequence; /* both 0 for a model that reads images */
    int64_t longest_sequence;
    const char *folder;    /* where tokenizer.json and preprocessor_config.json would lie; NULL if built in */
    bool has_weights;      /* model_load has something to load, so the channels of an image are fixed */
    bool fixes_image_size; /* the weights suit only the image size in `settings` */
    int64_t lora_rank;     /* 0 without LoRA */
    bool is_planned_as_folder; /* model_plan_as_folder changed it */
} model_report;

model_report model_describe(const model *self);

/* Applies "KEY=VALUE". A model with weights refuses the keys that they fix. */
trainrt_status model_set(model *self, const char *assignment, trainrt_error *error);

/* model_freeze and model_use_lora need a model from model_open. Training leaves alone the parameters whose
 * name, or whose module's name, matches a shell pattern such as "h.[0-5]" or "*.bias". model_build refuses a
 * pattern that matches nothing. */
trainrt_status model_freeze(model *self, const char *pattern, trainrt_error *error);
/* Trains a low-rank update beside each linear layer of a transformer's blocks, and freezes all else but a
 * classifier's head, an adapter's "modules_to_save" and the rows of model_fit_tokens. */
trainrt_status model_use_lora(model *self, int64_t rank, trainrt_error *error);

/* A frozen matrix keeps the dtype of its file, or for random weights that of the configuration. These four
 * change that, and need a model from model_open too. */

/* Keeps the frozen linear weights of a transformer in "nf4", as bitsandbytes would without nested scales. A
 * folder that is NF4 already stays as it is. model_build refuses a model with nothing to quantise. */
trainrt_status model_quantize(model *self, const char *format, trainrt_error *error);
/* Freezes every parameter, for a trainer that only evaluates. */
void model_evaluate_only(model *self);
/* Gives a configuration that was named alone the graph that its folder would have, with weights that lie in
 * files. A trainer made from it can be planned, but cannot start. Other models do not change. */
void model_plan_as_folder(model *self);
/* Frozen random weights are f32, as in the checkpoints of a run that version 0.1 began. */
void model_keep_random_weights_wide(model *self);

/* Takes the input size and the classes from a data set. Fails if model_set chose something that conflicts, or
 * if the weights do. */
trainrt_status model_fit_images(model *self, int64_t height, int64_t width, int64_t channels, int64_t classes,
                                trainrt_error *error);
/* After model_fit_images, if the data names its classes; the names are copied, and go into an export. When
 * the classes are not those of the weights, model_load leaves the head as initialized and says so. */
trainrt_status model_fit_classes(model *self, const char *const *names, int64_t count, trainrt_error *error);

/* What a data set teaches about tokens. The lists may be in any order, and are copied. */
typedef struct {
    const int32_t *stop_tokens; /* those that end an answer */
    int32_t stop_token_count;
    const int32_t *special_tokens; /* all added tokens that occur, as inputs or as targets */
    int32_t special_token_count;
    /* For a run that version 0.1 stored. Its state has no such rows, and no moments for the modules that an
     * adapter holds whole, so those stay frozen. */
    bool trains_no_token_rows;
} model_taught_tokens;

/* An export then stops at the stop tokens. With LoRA, the rows of the embedding and the head that these
 * tokens have are trained too, if the weights show that they never were. It fails if model_freeze keeps a
 * stop token from being learnt. */
trainrt_status model_fit_tokens(model *self, const model_taught_tokens *taught, trainrt_error *error);

typedef struct {
    const char *key;
    const char *summary;
    bool has_value; /* `blocks` has none while the stages keep their own counts */
    double value;
} model_setting_report;

/* The keys that apply to this model, from index 0; false past the last. With NULL, all keys and no values. */
bool model_setting_at(const model *self, int32_t index, model_setting_report *report);

/* `sequence` counts only for a language model. The caller destroys the graph. This also checks that the
 * folder has every weight, in the right shape. */
trainrt_status model_build(const model *self, int64_t batch, int64_t sequence, trainrt_graph **graph,
                           trainrt_error *error);

/* Tells a trainer made from the model's graph where the frozen weights lie that it reads in place. */
trainrt_status model_bind(const model *self, trainrt_trainer *trainer, trainrt_error *error);
/* Streams the folder's other weights, if there are any, into that trainer. */
trainrt_status model_load(const model *self, trainrt_trainer *trainer, trainrt_error *error);

/* A hash of the configuration and of the stored weights, an adapter's and its base's. It goes by their
 * content, not by their paths. Of a large frozen matrix it takes only samples, since a checkpoint has a
 * checksum of all of it. model_load makes the hash in passing; before that, this reads the weights. Call it
 * after model_build. */
trainrt_status model_weights_hash(const model *self, uint64_t *hash, trainrt_error *error);

/* All zero gives the defaults. */
typedef struct {
    bool merges_lora;             /* a whole model with the updates added in, in place of a PEFT adapter */
    trainrt_dtype dtype;          /* of the weights that training changed or that have no source in floats */
    bool converts_all;            /* the others take that dtype too, in place of their source's */
    int64_t shard_bytes;          /* the weights are split into files of about this size; 5 GB by default */
    const char *tokenizer_folder; /* its tokenizer and chat templates go in, in place of the model's own */
} model_export_options;

/* Streams the trainer's weights into `folder`, which exists and is empty, with the configuration and the
 * tokenizer, template, processor and generation files. Every file is synced. After a failure the caller
 * removes the folder. */
trainrt_status model_export(const model *self, trainrt_trainer *trainer, const char *folder,
                            model_export_options options, trainrt_error *error);
/* At least the bytes that the weights of such an export take, with their headers. */
trainrt_status model_export_bytes(const model *self, trainrt_trainer *trainer, model_export_options options,
                                  int64_t *bytes, trainrt_error *error);

#endif
