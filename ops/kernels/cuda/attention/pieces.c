/* Which problems cuDNN takes, and in what pieces. The limits are those that NVIDIA's cudnn-frontend states.
 */
#include "ops/kernels/cuda/attention/pieces.h"

#include <cudnn_graph.h>

#include "base/memory.h"

#define WIDEST_HEAD 128

/* Queries and keys of the call. */
typedef struct {
    int64_t first_query;
    int64_t end_query;
    int64_t first_key;
    int64_t end_key;
} rectangle;

int64_t score_gradient_bytes(const attention_problem *problem, int64_t queries, int64_t keys)
{
    return attention_sharing(problem) * size_round_up(queries, CUDNN_TILE) * size_round_up(keys, CUDNN_TILE) *
           dtype_element_bytes(TRAINRT_BF16);
}

/* cuDNN's dropout draws other random numbers than ours, and it has no form for a range of each query's own.
 * It has one for a soft cap, but not together with the masks whose tiles it skips. */
static bool suits_cudnn(const attention_problem *problem)
{
    const attention_settings *settings = &problem->settings;
    int64_t width = problem->layout.width;
    return problem->dtype == TRAINRT_BF16 && width % 8 == 0 && width <= WIDEST_HEAD && !problem->has_ranges &&
           settings->probability == 0.0 && settings->soft_cap == 0.0 && settings->scale > 0.0;
}

/* Until 9.16, cuDNN needs a padding mask for keys that end within a tile, and some versions have faults in
 * their windows. */
static bool cudnn_has_form(const piece_form *form)
{
    if (cudnnGetVersion() < 91600) {
        return form->queries % CUDNN_TILE == 0 && form->keys % CUDNN_TILE == 0 && form->reach == 0;
    }
    return form->queries > 1 && form->keys > 1;
}

/* Leaves out the queries that see none of the keys, and the keys that none of them sees. */
static rectangle trimmed(const attention_settings *settings, rectangle area)
{
    int64_t offset = settings->offset;
    if (settings->causal != 0) {
        area.first_query = size_max(area.first_query, area.first_key - offset);
        area.end_key = size_min(area.end_key, area.end_query + offset);
    }
    if (settings->sliding_window != 0) {
        int64_t earlier = settings->sliding_window - 1;
        area.end_query = size_min(area.end_query, area.end_key - offset + earlier);
        area.first_key = size_max(area.first_key, area.first_query + offset - earlier);
    }
    return area;
}

/* Adds one piece for the first queries of a trimmed area. Returns how many it has, or 0 without memory. */
static int64_t add_piece(const attention_settings *settings, rectangle area, piece_list *list)
{
    piece_form form = {.queries = area.end_query - area.first_query, .keys = area.end_key - area.first_key};
    int64_t own_key = area.first_query + settings->offset - area.first_key; /* of the first query */
    int64_t reach = settings->sliding_window != 0 ? settings->sliding_window - own_key : INT64_MAX;
    form.causal = settings->causal != 0 && own_key < form.keys - 1;
    if (form.causal) {
        form.queries = form.keys - own_key; /* the mask's edge must end in the corner */
    } else if (reach < form.queries && form.queries > form.keys) {
        form.queries = reach - 1; /* these see every key */
    }
    form.reach = reach < form.queries ? reach : 0;
    if (!RESERVE(list->pieces, list->capacity, list->count + 1)) {
        return 0;
    }
    list->pieces[list->count++] = (attention_piece){area.first_query, area.first_key, form};
    return form.queries;
}

static trainrt_status add_pieces(const attention_settings *settings, rectangle area, piece_list *list,
                                 trainrt_error *error)
{
    area = trimmed(settings, area);
    while (area.first_query < area.end_query && area.first_key < area.end_key) {
        int64_t queries = add_piece(settings, area, list);
        if (queries == 0) {
            return FAIL_OUT_OF_MEMORY(error);
        }
        area.first_query += queries;
        area = trimmed(settings, area);
    }
    return TRAINRT_OK;
}

/* The squares have their corners on the causal mask's edge, so that few forms occur. */
static trainrt_status add_squares(const attention_problem *problem, int64_t side, piece_list *list,
                                  trainrt_error *error)
{
    const attention_layout *layout = &problem->layout;
    int64_t shift = problem->settings.causal != 0 ? problem->settings.offset % side : 0;
    for (int64_t query = 0; query < layout->queries; query += side) {
        for (int64_t key = shift > 0 ? shift - side : shift; key < layout->keys; key += side) {
            rectangle square = {query, size_min(query + side, layout->queries), size_max(key, 0),
                                size_min(key + side, layout->keys)};
            TRY(add_pieces(&problem->settings, square, list, error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status attention_cut(const cuda_context *context, const attention_problem *problem, piece_list *list,
                             trainrt_error *error)
{
    const attention_layout *layout = &problem->layout;
    int64_t limit_bytes = problem->backward ? context->settings.workspace_limit_bytes : INT64_MAX;
    if (!suits_cudnn(problem) || score_gradient_bytes(problem, 1, 1) > limit_bytes) {
        return TRAINRT_OK;
    }
    if (score_gradient_bytes(problem, layout->queries, layout->keys) <= limit_bytes) {
        TRY(add_pieces(&problem->settings, (rectangle){0, layout->queries, 0, layout->keys}, list, error));
    } else {
        int64_t side = CUDNN_TILE;
        while (score_gradient_bytes(problem, 2 * side, 2 * side) <= limit_bytes) {
            side *= 2;
        }
        TRY(add_squares(problem, side, list, error));
    }
    for (int32_t i = 0; i < list->count; i++) {
        if (!cudnn_has_form(&list->pieces[i].form)) {
            list->count = 0;
        }
    }
    return TRAINRT_OK;
}
