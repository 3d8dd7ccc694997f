/* Plan files. */
#include <inttypes.h>

#include "base/json/document.h"
#include "base/memory.h"
#include "base/text.h"
#include "planner/format/plan.h"

/* A plan is saved in this version only if it uses the disk. */
enum { DISK_VERSION = 2 };

static trainrt_status check_bytes(const char *key, int64_t bytes, trainrt_error *error)
{
    if (bytes < 0) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" holds %" PRId64 ", which is negative", key, bytes);
    }
    return TRAINRT_OK;
}

static trainrt_status field_bytes(const json_t *object, const char *key, json_field_need need, int64_t *bytes,
                                  trainrt_error *error)
{
    int64_t found = 0;
    TRY(json_field_whole(object, key, need, &found, error));
    TRY(check_bytes(key, found, error));
    *bytes = json_is_number(json_object_get(object, key)) ? found : *bytes;
    return TRAINRT_OK;
}

typedef struct {
    plan_place **places;
    int32_t *count;
    int32_t capacity;
} place_list;

static trainrt_status read_place(const json_t *record, void *target, trainrt_error *error)
{
    place_list *list = target;
    plan_place place = {0};
    TRY(json_field_index(record, "tensor", &place.tensor, error));
    TRY(field_bytes(record, "at", JSON_REQUIRED, &place.at, error));
    if (!RESERVE(*list->places, list->capacity, *list->count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    (*list->places)[(*list->count)++] = place;
    return TRAINRT_OK;
}

static trainrt_status read_run(const json_t *record, trainrt_plan *plan, trainrt_error *error)
{
    int32_t op = 0;
    int64_t workspace_at = NO_OFFSET;
    const json_t *offsets = NULL;
    TRY(json_field_index(record, "op", &op, error));
    TRY(field_bytes(record, "workspace", JSON_OPTIONAL, &workspace_at, error));
    TRY(json_field_list(record, "at", JSON_OPTIONAL, &offsets, error));
    bool stored = plan_add_task(plan, TASK_RUN, op, workspace_at);
    for (size_t i = 0; stored && i < json_array_size(offsets); i++) {
        int64_t at = 0;
        TRY(json_value_whole(json_array_get(offsets, i), "at", &at, error));
        TRY(check_bytes("at", at, error));
        if (plan->offset_count == LARGEST_OPERAND_COUNT) {
            return FAIL(error, TRAINRT_INVALID, "the runs have more than %d offsets in all",
                        LARGEST_OPERAND_COUNT);
        }
        stored = plan_add_offset(plan, at);
    }
    return stored ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status read_task(const json_t *record, void *target, trainrt_error *error)
{
    trainrt_plan *plan = target;
    int32_t kind = 0;
    const char *names[TASK_KIND_COUNT];
    for (task_kind known = 0; known < TASK_KIND_COUNT; known++) {
        names[known] = task_kinds[known].name;
    }
    TRY(json_field_choice(record, "do", names, TASK_KIND_COUNT, &kind, error));
    if (kind == TASK_RUN) {
        return read_run(record, plan, error);
    }
    int32_t tensor = 0;
    int64_t at = NO_OFFSET;
    json_field_need need = kind == TASK_OUT ? JSON_OPTIONAL : JSON_REQUIRED;
    TRY(json_field_index(record, "tensor", &tensor, error));
    TRY(field_bytes(record, "at", need, &at, error));
    return plan_add_task(plan, (task_kind)kind, tensor, at) ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

/* Decisions have no effect, so those that an edit has spoilt are left out rather than refused. */
static trainrt_status read_decision(const json_t *record, void *plan, trainrt_error *error)
{
    int32_t tensor = 0;
    int32_t decision = 0;
    int32_t task = -1;
    const char *reason = json_string_value(json_object_get(record, "reason"));
    if (!reason || json_field_index(record, "tensor", &tensor, NULL) != TRAINRT_OK ||
        json_field_choice(record, "decision", decision_names, DECISION_COUNT, &decision, NULL) !=
            TRAINRT_OK) {
        return TRAINRT_OK;
    }
    task = json_field_index(record, "step", &task, NULL) == TRAINRT_OK ? task : -1;
    plan_choice choice = {.tensor = tensor,
                          .decision = (planner_decision)decision,
                          .task = task,
                          .sentence = text_duplicate(reason)};
    return choice.sentence && plan_add_choice(plan, choice) ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

/* Only version 2 has the disk, and there every tier has offsets. */
static trainrt_status read_disk_budget(const json_t *head, trainrt_plan *plan, trainrt_error *error)
{
    if (json_number_value(json_object_get(head, "version")) < DISK_VERSION) {
        return plan_uses_disk(plan) ? FAIL(error, TRAINRT_INVALID,
                                           "it uses the disk, which needs \"version\" %d", DISK_VERSION)
                                    : TRAINRT_OK;
    }
    TRY(field_bytes(head, "host_budget", JSON_REQUIRED, &plan->budget_bytes[TIER_HOST], error));
    return field_bytes(head, "disk_budget", JSON_REQUIRED, &plan->budget_bytes[TIER_DISK], error);
}

/* It also settles what depends on fields that may come in any order. */
static trainrt_status read_head(const json_t *head, void *target, trainrt_error *error)
{
    trainrt_plan *plan = target;
    int64_t host_budget_bytes = -1;
    TRY(field_bytes(head, "budget", JSON_REQUIRED, &plan->budget_bytes[TIER_DEVICE], error));
    TRY(field_bytes(head, "host_budget", JSON_OPTIONAL, &host_budget_bytes, error));
    plan->has_host_addresses = host_budget_bytes >= 0;
    plan->budget_bytes[TIER_HOST] = size_max(host_budget_bytes, 0);
    for (int32_t i = 0; i < plan->task_count && plan->has_host_addresses; i++) {
        if (plan->tasks[i].kind == TASK_OUT && plan->tasks[i].at == NO_OFFSET) {
            return FAIL(error, TRAINRT_INVALID, "steps[%d]: \"at\" is missing", i);
        }
    }
    for (int32_t i = 0; i < plan->choice_count; i++) {
        plan->choices[i].task = plan->choices[i].task < plan->task_count ? plan->choices[i].task : -1;
    }
    return read_disk_budget(head, plan, error);
}

trainrt_status plan_load(const char *path, trainrt_plan **plan, trainrt_error *error)
{
    trainrt_plan *loaded = *plan = NEW(trainrt_plan);
    if (!loaded) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    place_list resident = {&loaded->layout.places[TIER_DEVICE], &loaded->layout.counts[TIER_DEVICE], 0};
    place_list hosted = {&loaded->layout.places[TIER_HOST], &loaded->layout.counts[TIER_HOST], 0};
    place_list on_disk = {&loaded->layout.places[TIER_DISK], &loaded->layout.counts[TIER_DISK], 0};
    const json_list_reader lists[] = {
        {"resident", read_place, &resident, .need = JSON_OPTIONAL},
        {"hosted", read_place, &hosted, .need = JSON_OPTIONAL},
        {"on_disk", read_place, &on_disk, .need = JSON_OPTIONAL, .since_version = DISK_VERSION},
        {"steps", read_task, loaded, .need = JSON_REQUIRED},
        {"decisions", read_decision, loaded, .need = JSON_OPTIONAL, .is_only_a_hint = true},
    };
    trainrt_status status =
        json_document_load(path, "trainrt-plan", lists, COUNT_OF(lists), read_head, loaded, error);
    if (status != TRAINRT_OK) {
        plan_destroy(loaded);
        *plan = NULL;
    }
    return status;
}

static json_t *make_place(plan_place place)
{
    return json_pack("{si sI}", "tensor", place.tensor, "at", (json_int_t)place.at);
}

static json_t *make_resident(const void *source, int32_t index)
{
    return make_place(((const trainrt_plan *)source)->layout.places[TIER_DEVICE][index]);
}

static json_t *make_hosted(const void *source, int32_t index)
{
    return make_place(((const trainrt_plan *)source)->layout.places[TIER_HOST][index]);
}

static json_t *make_on_disk(const void *source, int32_t index)
{
    return make_place(((const trainrt_plan *)source)->layout.places[TIER_DISK][index]);
}

static json_t *make_task(const void *source, int32_t index)
{
    const trainrt_plan *plan = source;
    const plan_task *task = &plan->tasks[index];
    bool is_run = task->kind == TASK_RUN;
    json_t *record =
        json_pack("{ss si}", "do", task_kinds[task->kind].name, is_run ? "op" : "tensor", task->index);
    if (is_run && task->offset_count) {
        json_t *offsets = json_array();
        for (int32_t i = 0; i < task->offset_count; i++) {
            offsets = json_array_with(offsets, json_integer(plan->offsets[task->first_offset + i]));
        }
        record = json_object_with(record, "at", offsets);
    }
    if (task->at != NO_OFFSET) {
        record = json_object_with(record, is_run ? "workspace" : "at", json_integer(task->at));
    }
    return record;
}

static json_t *make_decision(const void *source, int32_t index)
{
    const trainrt_plan *plan = source;
    const plan_choice *choice = &plan->choices[index];
    json_t *record =
        json_pack("{si ss}", "tensor", choice->tensor, "decision", decision_names[choice->decision]);
    if (choice->task >= 0) {
        record = json_object_with(record, "step", json_integer(choice->task));
    }
    json_t *reason = choice->sentence ? json_of_text(choice->sentence)
                                      : json_of_text(reason_words(&choice->figures, plan->names).text);
    return json_object_with(record, "reason", reason);
}

trainrt_status plan_save(const trainrt_plan *plan, const char *path, trainrt_error *error)
{
    bool uses_disk = plan_uses_disk(plan);
    json_t *head = json_pack("{ss si sI}", "format", "trainrt-plan", "version", uses_disk ? DISK_VERSION : 1,
                             "budget", (json_int_t)plan->budget_bytes[TIER_DEVICE]);
    if (plan->has_host_addresses) {
        head = json_object_with(head, "host_budget", json_integer(plan->budget_bytes[TIER_HOST]));
    }
    if (uses_disk) {
        head = json_object_with(head, "disk_budget", json_integer(plan->budget_bytes[TIER_DISK]));
    }
    if (plan->cost.seconds > 0) {
        head = json_object_with(head, "predicted_seconds", json_real(plan->cost.seconds));
        head = json_object_with(head, "bound_seconds", json_real(plan->bound_seconds));
    }
    json_list_writer lists[] = {
        {"on_disk", plan->layout.counts[TIER_DISK], make_on_disk},
        {"resident", plan->layout.counts[TIER_DEVICE], make_resident},
        {"hosted", plan->layout.counts[TIER_HOST], make_hosted},
        {"steps", plan->task_count, make_task},
        {"decisions", plan->choice_count, make_decision},
    };
    int32_t skipped = uses_disk ? 0 : 1;
    return json_document_save(path, head, lists + skipped, (int32_t)COUNT_OF(lists) - skipped, plan, error);
}
