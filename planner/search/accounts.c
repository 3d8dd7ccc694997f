/* A use's effects, such as arriving on the device or being fetched, follow from the uses on either side
 * of it. The exception is whether the host's copy is still good, which passes from each use to the next.
 * So after a change, the uses are counted again up to the first whose effects stay the same. */
#include "planner/search/accounts.h"

#include "base/size.h"

enum {
    ARRIVES = 1,
    LEAVES = 2,
    FETCHES = 4,
    STORES = 8,
    CLEAN = 16, /* the host has a good copy after this use and its store */
    DIES = 32,
    BROKEN = 64, /* it sees the wrong version */
    AWAY = 128,  /* the next gap takes room on the host beyond its place in the layout */
};

void account_touch(timeline *line, int32_t bucket)
{
    if (line->bucket_states[bucket] == BUCKET_UNTOUCHED) {
        line->touched_buckets[line->touched_count++] = bucket;
        line->saved_memory[bucket] = line->memory[bucket];
    }
    line->bucket_states[bucket] = BUCKET_STALE;
}

static unsigned effects_of(const timeline *line, int32_t tensor, int32_t index)
{
    const timeline_tensor *used = &line->tensors[tensor];
    const tensor_facts *facts = &line->problem->tensors[tensor];
    const timeline_use *use = &used->uses[index];
    bool swapped = timeline_is_swapped(line, tensor, index);
    bool dies = timeline_dies(line, tensor, index);
    bool at_either_end = use->run == line->opening_run || (swapped && use->run == line->closing_run);
    if (at_either_end && !used->resident) {
        return use->needs == NONE || (index > 0 && use[-1].leaves == use->needs) ? CLEAN : BROKEN;
    }
    unsigned effects = dies ? DIES | LEAVES : 0;
    if (use->needs == NONE) {
        effects |= ARRIVES | (facts->has_host_copy ? CLEAN : 0);
    } else if (index == 0 || use[-1].leaves != use->needs) {
        effects |= BROKEN;
    } else {
        effects |=
            (swapped ? ARRIVES | FETCHES : 0) | (use->needs == use->leaves ? use[-1].effects & CLEAN : 0);
    }
    if (!dies && timeline_is_swapped(line, tensor, index + 1)) {
        effects |= LEAVES | CLEAN | (effects & CLEAN ? 0 : STORES);
        effects |= used->resident || facts->residency == RESIDENCY_TRANSIENT ? AWAY : 0;
    }
    return effects;
}

static int difference(unsigned older, unsigned newer, unsigned effect)
{
    return !!(newer & effect) - !!(older & effect);
}

static void set_effects(timeline *line, int32_t tensor, timeline_use *use, unsigned newer)
{
    unsigned older = use->effects;
    timeline_run *run = &line->runs[use->run];
    const tensor_facts *facts = &line->problem->tensors[tensor];
    use->effects = (uint8_t)newer;
    line->violations += difference(older, newer, BROKEN);
    run->arriving_bytes += difference(older, newer, ARRIVES) * facts->bytes;
    run->leaving_bytes += difference(older, newer, LEAVES) * facts->bytes;
    if ((older ^ newer) & (FETCHES | STORES | AWAY)) {
        const trace_link *link = &line->problem->trace->link;
        double out_bytes = (double)facts->bytes + link->latency_s * link->bytes_per_s[TASK_OUT];
        double in_bytes = (double)facts->bytes + link->latency_s * link->bytes_per_s[TASK_IN];
        out_bytes *= difference(older, newer, STORES);
        in_bytes *= difference(older, newer, FETCHES);
        line->traffic[run->bucket].out_bytes += out_bytes;
        line->traffic[run->bucket].in_bytes += in_bytes;
        line->copy_count += difference(older, newer, STORES) + difference(older, newer, FETCHES);
        line->stored_bytes += out_bytes;
        line->moved_bytes += out_bytes + in_bytes;
        run->host_bytes += difference(older, newer, AWAY) * facts->bytes;
        run->host_bytes -=
            facts->residency == RESIDENCY_TRANSIENT ? difference(older, newer, FETCHES) * facts->bytes : 0;
    }
    account_touch(line, run->bucket);
}

void account_forget(timeline *line, int32_t tensor, int32_t index)
{
    set_effects(line, tensor, &line->tensors[tensor].uses[index], 0);
}

static bool has_donor(const timeline *line, int32_t run, const op_facts *op, int32_t created)
{
    const tensor_facts *tensors = line->problem->tensors;
    for (int32_t i = op->operands[created].partner; i != NONE; i = op->operands[i].partner) {
        int32_t tensor = op->operands[i].tensor;
        if (tensors[tensor].bytes == tensors[op->operands[created].tensor].bytes &&
            timeline_dies(line, tensor, timeline_find(line, tensor, run))) {
            return true;
        }
    }
    return false;
}

void account_passing(timeline *line, int32_t run)
{
    const op_facts *op = &line->problem->ops[line->runs[run].op];
    int64_t bytes = op->workspace_bytes;
    for (int32_t i = 0; op->has_partners && i < op->operand_count; i++) {
        if (op->operands[i].needs == NONE && has_donor(line, run, op, i)) {
            bytes -= line->problem->tensors[op->operands[i].tensor].bytes;
        }
    }
    line->runs[run].passing_bytes = bytes;
}

static void check_override(timeline *line, int32_t tensor)
{
    timeline_tensor *used = &line->tensors[tensor];
    int32_t run = line->first_runs[line->problem->tensors[tensor].away_op];
    int32_t next = run == NONE ? 0 : timeline_find(line, tensor, run);
    bool away = next > 0 && next < used->count && used->uses[next].run != run &&
                (used->uses[next].needs == NONE || timeline_is_swapped(line, tensor, next));
    line->violations += !away - used->violates_override;
    line->override_violations += !away - used->violates_override;
    used->violates_override = !away;
}

void account_around(timeline *line, int32_t tensor, int32_t index)
{
    timeline_tensor *used = &line->tensors[tensor];
    for (int32_t i = index > 0 ? index - 1 : 0; i < used->count; i++) {
        timeline_use *use = &used->uses[i];
        unsigned effects = effects_of(line, tensor, i);
        unsigned changed = effects ^ use->effects;
        line->work += WORK_COUNT_USE;
        if (changed) {
            set_effects(line, tensor, use, effects);
        }
        if ((changed & DIES) && i < index) {
            account_passing(line, use->run);
        }
        if (i > index && !(changed & CLEAN)) {
            break;
        }
    }
    if (line->problem->tensors[tensor].away_op != NONE) {
        check_override(line, tensor);
    }
}

void timeline_refresh(timeline *line)
{
    for (int32_t i = 0; i < line->touched_count; i++) {
        int32_t bucket = line->touched_buckets[i];
        if (line->bucket_states[bucket] != BUCKET_STALE) {
            continue;
        }
        int64_t level = 0;
        int64_t peak = 0;
        int64_t host_level = 0;
        int64_t host_peak = 0;
        for (const timeline_run *run = &line->runs[line->runs[bucket].after]; run->op != NONE;
             run = &line->runs[run->after]) {
            level += run->arriving_bytes;
            peak = size_max(peak, level + run->passing_bytes);
            level -= run->leaving_bytes;
            host_level += run->host_bytes;
            host_peak = size_max(host_peak, host_level);
            line->work += WORK_REFRESH_RUN;
        }
        line->memory[bucket] =
            (bucket_memory){(double)level, (double)peak, (double)host_level, (double)host_peak};
        line->bucket_states[bucket] = BUCKET_REFRESHED;
    }
}
