/* Says what fills the memory at the peak of a step without a budget. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "job/files/files.h"
#include "runtime/estimate/plan_timeline.h"
#include "study/analysis/analysis.h"

#define LISTED_LAYERS 8

typedef struct {
    char layer[96];
    int64_t bytes;
    int64_t tensors;
    const char *largest;
    int64_t largest_bytes;
} layer_share;

/* A block that repeats is one row: "h.3.mlp" becomes "h.*.mlp". A number at the end is kept, since it names
 * the layer itself. */
static void name_layer(const char *path, layer_share *share)
{
    /* An update's layer is its parameter, or a slice of that. */
    const char *end = strrchr(path, '.');
    if (!end || !files_match(".@(weight|bias)?(#*)", end)) {
        end = path + strlen(path);
    }
    while (path < end) {
        size_t length = strcspn(path, ".");
        bool goes_on = path + length < end;
        bool repeats = goes_on && length > 0 && strspn(path, "0123456789") == length;
        size_t taken = length + goes_on;
        text_append(share->layer, sizeof share->layer, "%.*s", repeats ? 2 : (int)taken,
                    repeats ? "*." : path);
        path += taken;
    }
}

/* In a trace that names no layers, what an op makes goes under the op's name. */
static const char *layer_of(const analysis *self, const trainrt_tensor_story *tensor)
{
    trainrt_op_report maker = {.size = sizeof maker};
    if (tensor->layer[0]) {
        return tensor->layer;
    }
    bool is_made = tensor->kind >= TRAINRT_ACTIVATION &&
                   trainrt_trace_op(self->trace, tensor->first_op, &maker, NULL) == TRAINRT_OK;
    return is_made && maker.name[0] ? maker.name : tensor->name;
}

static int compare_names(const void *a, const void *b)
{
    const layer_share *first = a;
    const layer_share *second = b;
    int order = strcmp(first->layer, second->layer);
    if (order != 0 || first->bytes != second->bytes) {
        return order != 0 ? order : (first->bytes < second->bytes ? 1 : -1);
    }
    return strcmp(first->largest, second->largest);
}

static int compare_largest_first(const void *a, const void *b)
{
    int64_t first = ((const layer_share *)a)->bytes;
    int64_t second = ((const layer_share *)b)->bytes;
    return first != second ? (first < second ? 1 : -1) : compare_names(a, b);
}

/* `shares` has room for every tensor. It reads the study's own array, since trainrt_study_tensor would put
 * every tensor's reason into words. */
static void gather(const analysis *self, layer_share *shares, size_t *count)
{
    size_t live = 0;
    for (int64_t index = 0; index < self->facts.trace.tensor_count; index++) {
        const trainrt_tensor_story *tensor = &self->study->tensors[index];
        if (is_live_at_peak(self, tensor) && tensor->bytes > 0) {
            shares[live] = (layer_share){"", tensor->bytes, 1, tensor->name, tensor->bytes};
            name_layer(layer_of(self, tensor), &shares[live++]);
        }
    }
    qsort(shares, live, sizeof *shares, compare_names);
    *count = 0;
    for (size_t i = 0; i < live; i++) {
        if (*count > 0 && text_equal(shares[*count - 1].layer, shares[i].layer)) {
            shares[*count - 1].bytes += shares[i].bytes;
            shares[*count - 1].tensors++;
        } else {
            shares[(*count)++] = shares[i];
        }
    }
    qsort(shares, *count, sizeof *shares, compare_largest_first);
}

static trainrt_status send_events(const analysis *self, const layer_share *shares, size_t count,
                                  trainrt_error *error)
{
    int64_t workspace_bytes = self->facts.trace.unconstrained_bytes;
    for (size_t kind = 0; kind <= COUNT_OF(kind_keys); kind++) {
        bool is_tensor = kind < COUNT_OF(kind_keys);
        int64_t bytes = is_tensor ? self->facts.trace.bytes_at_peak[kind] : workspace_bytes;
        workspace_bytes -= bytes;
        trainrt_fields fields = {.count = 0};
        fields_add_text(&fields, "kind", is_tensor ? kind_keys[kind] : "workspace");
        fields_add_integer(&fields, "bytes", bytes);
        TRY(events_send(self->events, "need", NULL, &fields, error));
    }
    for (const layer_share *share = shares; share < shares + count; share++) {
        trainrt_fields fields = {.count = 0};
        fields_add_text(&fields, "layer", share->layer);
        fields_add_integer(&fields, "bytes", share->bytes);
        fields_add_integer(&fields, "tensors", share->tensors);
        fields_add_text(&fields, "largest_tensor", share->largest);
        fields_add_integer(&fields, "largest_tensor_bytes", share->largest_bytes);
        TRY(events_send(self->events, "peak_layer", NULL, &fields, error));
    }
    return TRAINRT_OK;
}

static void tell_table(const analysis *self, const layer_share *shares, size_t count)
{

    trainrt_op_report op = {.size = sizeof op};
    if (count == 0 || trainrt_trace_op(self->trace, self->totals.peak_op, &op, NULL) != TRAINRT_OK) {
        return;
    }
    int width = 0;
    for (size_t i = 0; i < count; i++) {
        width = (int)size_max(width, (int64_t)strlen(shares[i].layer));
    }
    events_info(self->events, "%s", "");
    events_info(self->events, "Without a budget, memory peaks at %s. These layers hold most of it:", op.name);
    for (const layer_share *share = shares; share < shares + count; share++) {
        event_line line = {""};
        LINE_APPEND(line, "  %10s %5.1f%%  %-*s  ", size_format(share->bytes).text,
                    100 * (double)share->bytes / (double)self->facts.trace.unconstrained_bytes, width,
                    share->layer);
        if (share->tensors > 1) {
            LINE_APPEND(line, "%" PRId64 " tensors, up to %s: ", share->tensors,
                        size_format(share->largest_bytes).text);
        }
        events_info(self->events, "%s%s", line.text, share->largest);
    }
}

trainrt_status analysis_tell_peak(const analysis *self, trainrt_error *error)
{
    layer_share *shares = NEW_ARRAY(layer_share, self->facts.trace.tensor_count);
    if (!shares) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    size_t count = 0;
    gather(self, shares, &count);
    count = count < LISTED_LAYERS ? count : LISTED_LAYERS;
    tell_table(self, shares, count);
    trainrt_status status = send_events(self, shares, count, error);
    memory_free(shares);
    return status;
}
