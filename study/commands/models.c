/* `trainrt models`: lists the built-in models and their settings. */
#include "models/models.h"

#include "study/commands/commands.h"

static trainrt_status send_model(const model *each, event_sink *events, trainrt_error *error)
{
    trainrt_fields fields = {.count = 0};
    fields_add_text(&fields, "name", each->name);
    fields_add_text(&fields, "summary", each->summary);
    fields_add_text(&fields, "reads", model_reads_tokens(each) ? "tokens" : "images");
    event_line line = {""};
    LINE_APPEND(line, "%-12s %-28s", each->name, each->summary);
    model_setting_report setting;
    for (int32_t index = 0; model_setting_at(each, index, &setting); index++) {
        if (setting.has_value) {
            fields_add_number(&fields, setting.key, setting.value);
            LINE_APPEND(line, " %s=%g", setting.key, setting.value);
        } else {
            LINE_APPEND(line, " %s=-", setting.key);
        }
    }
    return events_send(events, "model", line.text, &fields, error);
}

trainrt_status models_command(trainrt_job *handle, trainrt_error *error)
{
    event_sink *events = &handle->events;
    int32_t count = 0;
    for (; model_at(count); count++) {
        TRY(send_model(model_at(count), events, error));
    }
    events_result(events, "%s", "");
    events_result(events, "--set KEY=VALUE changes a setting:");
    model_setting_report setting;
    for (int32_t index = 0; model_setting_at(NULL, index, &setting); index++) {
        events_result(events, "  %-10s %s", setting.key, setting.summary);
    }
    trainrt_fields fields = {.count = 0};
    fields_add_integer(&fields, "models", count);
    return events_send_summary(events, &fields, error);
}
