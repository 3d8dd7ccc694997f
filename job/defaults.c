/* Chooses the learning rate, and decides whether a run is saved and whether it may go without --data. */
#include "job/defaults.h"

#include "base/text.h"
#include "data/dataset.h"

default_rate defaults_learning_rate(const model *network)
{
    model_report report = model_describe(network);
    if (!report.has_weights) {
        return (default_rate){1e-3, "random weights"};
    }
    return report.lora_rank > 0 ? (default_rate){2e-4, "LoRA on trained weights"}
                                : (default_rate){2e-5, "trained weights"};
}

bool defaults_has_real_data(const options *given)
{
    for (int32_t i = 0; i < given->data.count; i++) {
        if (!text_equal(given->data.items[i], DATASET_SYNTHETIC)) {
            return true;
        }
    }
    return false;
}

bool defaults_saves_run(const options *given)
{
    return given->out_folder ? !text_equal(given->out_folder, OUT_NONE) : defaults_has_real_data(given);
}

trainrt_status defaults_require_data(const options *given, const model *network, trainrt_error *error)
{
    if (given->data.count == 0 && model_describe(network).has_weights) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has trained weights, so it needs --data PATH; to measure only memory and speed on "
                    "random samples, write --data " DATASET_SYNTHETIC,
                    network->name);
    }
    return TRAINRT_OK;
}
