/* trainrt_graph_define: checks the definition of a custom op, and copies it into the model. */
#include "base/growable.h"
#include "base/memory.h"
#include "base/text.h"
#include "ops/catalog.h"
#include "ops/graph/custom.h"

static trainrt_status check_count(const char *what, int32_t count, int32_t most, trainrt_error *error)
{
    if (count < 0 || count > most) {
        return FAIL(error, TRAINRT_INVALID, "it cannot have %d %s; the most is %d", count, what, most);
    }
    return TRAINRT_OK;
}

static trainrt_status check_definition(const trainrt_graph *model, const trainrt_op_definition *given,
                                       trainrt_error *error)
{
    const op_def *built_in;
    if (given->name == NULL || given->name[0] == '\0') {
        return FAIL(error, TRAINRT_INVALID, "it needs a name");
    }
    if (catalog_find(given->name, &built_in, NULL) == TRAINRT_OK ||
        custom_op_find(model, given->name) != NULL) {
        return FAIL(error, TRAINRT_INVALID, "there already is an op of that name");
    }
    TRY(check_count("inputs", given->input_count, TRAINRT_MAX_OP_INPUTS, error));
    TRY(check_count("results", given->result_count, TRAINRT_MAX_OP_RESULTS, error));
    TRY(check_count("settings", given->setting_count, TRAINRT_MAX_OP_SETTINGS, error));
    for (int32_t i = 0; i < given->setting_count; i++) {
        if (given->settings == NULL || given->settings[i].name == NULL) {
            return FAIL(error, TRAINRT_INVALID, "setting %d has no name", i);
        }
    }
    if (given->host_kernel == NULL && given->cuda_kernel == NULL) {
        return FAIL(error, TRAINRT_INVALID, "it needs a kernel");
    }
    if ((given->row_inputs | given->replaceable_inputs) >> given->input_count != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "`row_inputs` or `replaceable_inputs` names an input that it lacks");
    }
    return TRAINRT_OK;
}

static trainrt_status add_definition(trainrt_graph *model, trainrt_op_definition given, trainrt_error *error)
{
    given.input_count = given.input_count != 0 ? given.input_count : 1;
    given.result_count = given.result_count != 0 ? given.result_count : 1;
    TRY(check_definition(model, &given, error));
    custom_op *op = NEW(custom_op);
    if (op == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    op->definition = given;
    op->definition.name = text_duplicate(given.name);
    op->definition.settings = NULL;
    bool whole = op->definition.name != NULL;
    for (int32_t i = 0; i < given.setting_count; i++) {
        op->settings[i] = (setting_def){.name = text_duplicate(given.settings[i].name),
                                        .fallback = given.settings[i].value};
        whole = whole && op->settings[i].name != NULL;
    }
    op->older = model->custom_ops;
    model->custom_ops = op;
    return whole ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

void trainrt_graph_define(trainrt_graph *graph, const trainrt_op_definition *definition)
{
    if (!model_is_sound(graph)) {
        return;
    }
    trainrt_op_definition given;
    trainrt_error *error = &graph->error;
    if (definition == NULL) {
        error_set(error, TRAINRT_INVALID, "the definition of an op is NULL");
    } else if (growable_read(definition, &given, sizeof given, "trainrt_op_definition", error) ==
                   TRAINRT_OK &&
               add_definition(graph, given, error) != TRAINRT_OK) {
        error_add_context(error, "the definition of \"%s\"", given.name != NULL ? given.name : "");
    }
}
