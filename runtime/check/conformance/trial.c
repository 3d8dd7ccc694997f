/* Runs an experiment's last call on a device: lays its tensors out in the arena among garbage, executes one
 * task, and looks at every byte afterwards. */
#include "runtime/check/conformance/trial.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/check/conformance/conformance.h"

enum { OPERAND_ALIGNMENT = 256, GUARD_BYTES = 512 };

/* As a float of any width, a run of the first is a NaN and a run of the second is huge. A maximum can ignore
 * a NaN and a product with 0 can hide a huge number, so both are tried. */
enum { NAN_BYTE = 0xff, HUGE_BYTE = 0x7e };

typedef struct {
    device *target;
    const experiment *experiment;
    const experiment_data *data;
    const op_kernel *kernel;
    owned_signature signature;
    owned_signature shared_signature; /* what `prepare` sees: that of a node elsewhere in the model */
    void *prepared;
    int64_t workspace_bytes;
    bool used[MOST_TENSORS];
    bool written[MOST_TENSORS];
    void *results[MOST_TENSORS]; /* of the first run */
    char *before, *after;        /* copies of the arena */
} trial;

/* How one run lays out the arena. */
typedef struct {
    const char *name;
    int64_t first_at;
    uint8_t garbage;
    replacement in_place;
    int64_t at[MOST_TENSORS];
    int64_t workspace_at;
    int64_t bytes;
} layout;

static int64_t bytes_of(const trial *t, tensor_id index)
{
    return type_bytes(&t->experiment->tensors[index].type);
}

static int64_t take_place(layout *place, int64_t bytes)
{
    int64_t at = place->bytes;
    place->bytes = size_round_up(at + bytes + GUARD_BYTES, OPERAND_ALIGNMENT);
    return at;
}

static void lay_out(const trial *t, layout *place)
{
    place->bytes = place->first_at;
    for (tensor_id i = 1; i < MOST_TENSORS; i++) {
        place->at[i] = t->used[i] ? take_place(place, bytes_of(t, i)) : 0;
    }
    place->workspace_at = take_place(place, t->workspace_bytes);
    place->at[place->in_place.output] = place->at[place->in_place.input];
}

static void *address_of(const trial *t, const layout *place, tensor_id index)
{
    return index == ABSENT ? NULL : t->target->arena + place->at[index];
}

static trainrt_status execute(const trial *t, const layout *place, trainrt_error *error)
{
    const experiment_call *subject = experiment_subject(t->experiment);
    void *inputs[MOST_INPUTS];
    for (int32_t i = 0; i < MOST_INPUTS; i++) {
        inputs[i] = address_of(t, place, subject->inputs[i]);
    }
    void *outputs[MOST_OUTPUTS];
    for (int32_t i = 0; i < MOST_OUTPUTS; i++) {
        outputs[i] = address_of(t, place, subject->outputs[i]);
    }
    device *target = t->target;
    device_task task = {
        .kind = TASK_RUN,
        .waits = no_tasks(),
        .name = subject->op,
        .kernel = t->kernel,
        .call = {.signature = &t->signature.signature,
                 .inputs = inputs,
                 .outputs = outputs,
                 .workspace = t->workspace_bytes > 0 ? target->arena + place->workspace_at : NULL,
                 .context = target->kernel_context,
                 .prepared = t->prepared}};
    task_list list = {&task, 1};
    void *loaded = NULL;
    trainrt_status status = target->methods->load(target, &list, &loaded, error);
    if (status == TRAINRT_OK) {
        status = target->methods->execute(target, loaded, NULL, error);
        target->methods->unload(target, loaded);
    }
    return status;
}

static void paint_arena(const trial *t, const layout *place, char *image)
{
    memset(image, place->garbage, (size_t)place->bytes);
    const experiment_call *subject = experiment_subject(t->experiment);
    for (int32_t i = 0; i < subject->input_count; i++) {
        tensor_id input = subject->inputs[i];
        if (input != ABSENT) {
            memcpy(image + place->at[input], t->data->before[input], (size_t)bytes_of(t, input));
        }
    }
}

/* Copies what the kernel may write from `after` to `before`, and then the two must be equal. */
static trainrt_status check_untouched(const trial *t, const layout *place, char *before, const char *after,
                                      trainrt_error *error)
{
    memcpy(before + place->workspace_at, after + place->workspace_at, (size_t)t->workspace_bytes);
    for (tensor_id i = 1; i < MOST_TENSORS; i++) {
        if (t->written[i]) {
            memcpy(before + place->at[i], after + place->at[i], (size_t)bytes_of(t, i));
        }
    }
    if (memcmp(before, after, (size_t)place->bytes) == 0) {
        return TRAINRT_OK;
    }
    int64_t at = 0;
    while (before[at] == after[at]) {
        at++;
    }
    const experiment_call *subject = experiment_subject(t->experiment);
    for (int32_t i = 0; i < subject->input_count; i++) {
        int64_t offset = at - place->at[subject->inputs[i]];
        if (offset >= 0 && offset < bytes_of(t, subject->inputs[i])) {
            return FAIL(error, TRAINRT_DEVICE_ERROR, "the kernel changed byte %lld of input %d",
                        (long long)offset, i);
        }
    }
    return FAIL(error, TRAINRT_DEVICE_ERROR,
                "the kernel wrote outside its outputs and workspace, at byte %lld (the workspace is at %lld)",
                (long long)at, (long long)place->workspace_at);
}

/* Keeps the first run's results, and holds later runs to them. */
static trainrt_status check_same_bits(trial *t, const layout *place, const char *after, trainrt_error *error)
{
    for (tensor_id i = 1; i < MOST_TENSORS; i++) {
        if (!t->written[i]) {
            continue;
        }
        if (t->results[i] == NULL) {
            t->results[i] = memory_duplicate(after + place->at[i], bytes_of(t, i), 1);
            if (t->results[i] == NULL) {
                return FAIL_OUT_OF_MEMORY(error);
            }
        } else if (memcmp(t->results[i], after + place->at[i], (size_t)bytes_of(t, i)) != 0) {
            return FAIL(error, TRAINRT_DEVICE_ERROR, "the bits differ when it runs %s", place->name);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status run_once(trial *t, layout place, trainrt_error *error)
{
    lay_out(t, &place);
    paint_arena(t, &place, t->before);
    TRY(t->target->methods->write(t->target, TIER_DEVICE, 0, t->before, place.bytes, error));
    TRY(execute(t, &place, error));
    TRY(t->target->methods->read(t->target, TIER_DEVICE, 0, t->after, place.bytes, error));
    TRY(check_untouched(t, &place, t->before, t->after, error));
    return check_same_bits(t, &place, t->after, error);
}

static trainrt_status allocate_copies(trial *t, layout largest, trainrt_error *error)
{
    lay_out(t, &largest);
    if (largest.bytes > CONFORMANCE_ARENA_BYTES) {
        return FAIL(error, TRAINRT_DEVICE_ERROR, "a workspace of %s is too much for so small a problem",
                    size_format(t->workspace_bytes).text);
    }
    t->before = memory_allocate(largest.bytes, 1);
    t->after = memory_allocate(largest.bytes, 1);
    return t->before != NULL && t->after != NULL ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status prepare(trial *t, trainrt_error *error)
{
    const experiment *e = t->experiment;
    const experiment_call *subject = experiment_subject(e);
    for (int32_t i = 0; i < subject->input_count; i++) {
        t->used[subject->inputs[i]] = true;
        t->written[subject->inputs[i]] = e->tensors[subject->inputs[i]].updated;
    }
    for (int32_t i = 0; i < subject->output_count; i++) {
        t->used[subject->outputs[i]] = t->written[subject->outputs[i]] = true;
    }
    experiment_signature(e, subject, &t->signature);
    experiment_signature(e, subject, &t->shared_signature);
    op_signature *shared = &t->shared_signature.signature;
    shared->position = (node_position){0};

    t->kernel = t->target->methods->find_kernel(subject->op);
    if (t->kernel == NULL) {
        return FAIL(error, TRAINRT_DEVICE_ERROR, "the device has no kernel for this op");
    }
    if (t->kernel->prepare == NULL) {
        return TRAINRT_OK;
    }
    return t->kernel->prepare(t->target->kernel_context, shared, &t->prepared, &t->workspace_bytes, error);
}

static trainrt_status run_layouts(trial *t, double *worst_error, trainrt_error *error)
{
    const experiment *e = t->experiment;
    layout moved = {.name = "at other offsets and over other garbage",
                    .first_at = GUARD_BYTES + 5 * OPERAND_ALIGNMENT,
                    .garbage = HUGE_BYTE};
    TRY(prepare(t, error));
    TRY(allocate_copies(t, moved, error));
    TRY(run_once(t, (layout){.name = "first", .first_at = GUARD_BYTES, .garbage = NAN_BYTE}, error));
    TRY(experiment_compare(e, t->data, t->results, worst_error, error));
    TRY(run_once(t, moved, error));
    for (int32_t i = 0; i < e->replacement_count; i++) {
        layout in_place = {
            .name = "in place", .first_at = GUARD_BYTES, .garbage = NAN_BYTE, .in_place = e->replacements[i]};
        TRY(run_once(t, in_place, error));
    }
    return TRAINRT_OK;
}

trainrt_status trial_run(device *target, const experiment *e, const experiment_data *data,
                         double *worst_error, trainrt_error *error)
{
    trial t = {.target = target, .experiment = e, .data = data};
    trainrt_status status = run_layouts(&t, worst_error, error);
    if (t.prepared != NULL && t.kernel->release != NULL) {
        t.kernel->release(t.prepared);
    }
    for (tensor_id i = 0; i < MOST_TENSORS; i++) {
        memory_free(t.results[i]);
    }
    memory_free(t.before);
    memory_free(t.after);
    return status;
}
