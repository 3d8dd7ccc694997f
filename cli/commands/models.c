/* `trainrt models`: lists the built-in models and their settings. */
#include "models/models.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/output/event.h"

static trainrt_status print_event(const model *each, trainrt_error *error)
{
    event_begin("model");
    event_text("name", each->name);
    event_text("summary", each->summary);
    event_text("reads", model_reads_tokens(each) ? "tokens" : "images");
    model_setting_report setting;
    for (int32_t index = 0; model_setting_at(each, index, &setting); index++) {
        if (setting.has_value) {
            event_number(setting.key, setting.value);
        }
    }
    return event_end(error);
}

static trainrt_status print_events(trainrt_error *error)
{
    int32_t count = 0;
    for (; model_at(count); count++) {
        TRY(print_event(model_at(count), error));
    }
    event_begin("summary");
    event_integer("models", count);
    return event_end(error);
}

static void print_row(const model *each)
{
    printf("%-12s %-28s", each->name, each->summary);
    model_setting_report setting;
    for (int32_t index = 0; model_setting_at(each, index, &setting); index++) {
        printf(" %s=", setting.key);
        if (setting.has_value) {
            printf("%g", setting.value);
        } else {
            putchar('-');
        }
    }
    putchar('\n');
}

trainrt_status models_command(const options *given, trainrt_error *error)
{
    if (given->prints_json) {
        return print_events(error);
    }
    for (int32_t index = 0; model_at(index); index++) {
        print_row(model_at(index));
    }
    printf("\n--set KEY=VALUE changes a setting:\n");
    model_setting_report setting;
    for (int32_t index = 0; model_setting_at(NULL, index, &setting); index++) {
        printf("  %-10s %s\n", setting.key, setting.summary);
    }
    return TRAINRT_OK;
}
