/* Checks a configuration's "quantization_config". */
#include "base/text.h"
#include "models/config/architecture.h"
#include "models/hub/quantization.h"

/* Some releases of transformers saved these flags only with an underscore before their names. */
static bool loads_in(config settings, const char *key, const char *private_key)
{
    bool is_set = false;
    config_flag(settings, config_get(settings, key) ? key : private_key, &is_set, false);
    return is_set;
}

static void check_skipped(config settings)
{
    const json_t *names = config_get(settings, SKIPPED_MODULES_KEY);
    bool is_valid = !names || json_is_array(names);
    for (size_t i = 0; i < json_array_size(names); i++) {
        is_valid = is_valid && json_is_string(json_array_get(names, i));
    }
    if (!is_valid) {
        config_fail(settings, "\"" SKIPPED_MODULES_KEY "\" must be a list of names");
    }
}

static void refuse_kind(config file, const char *kind)
{
    config_fail(file,
                "\"" QUANTIZATION_KEY "\" is for %.40s, and trainrt implements only the NF4 of bitsandbytes; "
                "name the 16-bit model, and add --quantize nf4",
                kind);
}

void quantization_check(config file)
{
    config settings = {config_get(file, QUANTIZATION_KEY), .error = file.error};
    if (!settings.object) {
        return;
    }
    const char *method = config_text(settings, "quant_method", "bitsandbytes");
    const char *type = config_text(settings, "bnb_4bit_quant_type", "fp4");
    if (!text_equal(method, "bitsandbytes")) {
        refuse_kind(file, method);
    } else if (loads_in(settings, "load_in_8bit", "_load_in_8bit")) {
        refuse_kind(file, "int8");
    } else if (!loads_in(settings, "load_in_4bit", "_load_in_4bit")) {
        config_refuse(file, QUANTIZATION_KEY);
    } else if (!text_equal(type, "nf4")) {
        refuse_kind(file, type);
    }
    check_skipped(settings);
}
