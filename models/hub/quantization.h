/* What the "quantization_config" of a config.json says, which is transformers' BitsAndBytesConfig. */
#ifndef MODELS_HUB_QUANTIZATION_H
#define MODELS_HUB_QUANTIZATION_H

#include <jansson.h>
#include <stdbool.h>

#define QUANTIZATION_KEY "quantization_config"
#define SKIPPED_MODULES_KEY "llm_int8_skip_modules"

/* These take a whole configuration that has passed its checks, or NULL. */
bool quantization_is_configured(const json_t *configuration);
bool quantization_nests_scales(const json_t *configuration);
/* Whether transformers leaves a linear layer in floats. `path` is its name there. Without a list of such
 * layers it leaves the one that gives the predictions. */
bool quantization_skips(const json_t *configuration, const char *path, bool gives_predictions);

#endif
