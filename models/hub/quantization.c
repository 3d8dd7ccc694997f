/* Each stored weight describes itself, so these say only which kind to expect, and what the folder of a
 * configuration that is named alone would hold. */
#include "models/hub/quantization.h"

#include <string.h>

#include "base/text.h"

bool quantization_is_configured(const json_t *configuration)
{
    return json_is_object(json_object_get(configuration, QUANTIZATION_KEY));
}

bool quantization_nests_scales(const json_t *configuration)
{
    const json_t *settings = json_object_get(configuration, QUANTIZATION_KEY);
    return json_is_true(json_object_get(settings, "bnb_4bit_use_double_quant"));
}

bool quantization_skips(const json_t *configuration, const char *path, bool gives_predictions)
{
    const json_t *names =
        json_object_get(json_object_get(configuration, QUANTIZATION_KEY), SKIPPED_MODULES_KEY);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (strncmp(path, name, strlen(name)) == 0 || text_ends_with(path, name)) {
            return true;
        }
    }
    return gives_predictions && !json_is_array(names);
}
