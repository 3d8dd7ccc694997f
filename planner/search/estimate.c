/* To score a move quickly, each direction of the link is treated as a pipe that drains queued bytes at a
 * constant rate, whichever tensors they belong to. The room that a bucket's own tensors leave is shared
 * by the backlog of bytes that wait to go out, and the bytes that have been fetched ahead. Compute stalls
 * when a bucket needs more than has been fetched, or when the backlog does not fit. Fetching runs ahead
 * whenever it can, and what turns out not to fit is taken as never fetched. */
#include "planner/search/estimate.h"

#include <math.h>

/* The penalty counts the greatest excess over the limit, plus this many times the mean excess, so that
 * freeing bytes anywhere helps and not only at the peak. Measured: flat. */
#define MEAN_WEIGHT 20.0

static double price_memory(estimator *self, const timeline *line)
{
    double room_bytes = self->limit_bytes;
    double least_bytes = 0;
    double sum_bytes = 0;
    double room_sum_bytes = 0;
    for (int32_t bucket = 0; bucket < line->bucket_count; bucket++) {
        double left_bytes = room_bytes - line->memory[bucket].peak_bytes;
        self->room_bytes[bucket] = left_bytes;
        room_sum_bytes += room_bytes;
        if (left_bytes < 0) {
            sum_bytes += left_bytes * line->traffic[bucket].run_count;
            least_bytes = earlier(least_bytes, left_bytes);
        }
        room_bytes -= line->memory[bucket].change_bytes;
    }
    self->excess_bytes = -least_bytes;
    self->mean_bytes = self->limit_bytes - room_sum_bytes / line->bucket_count;
    return -self->price * (least_bytes + MEAN_WEIGHT * sum_bytes / (line->live_count + 2));
}

static double price_host(estimator *self, const timeline *line)
{
    double level = (double)line->hosted_bytes;
    double peak = level;
    for (int32_t bucket = 0; bucket < line->bucket_count; bucket++) {
        peak = later(peak, level + line->memory[bucket].host_peak_bytes);
        level += line->memory[bucket].host_change_bytes;
    }
    self->host_excess_bytes = later(0, peak - self->host_limit_bytes);
    return self->host_price * self->host_excess_bytes;
}

static double stall_seconds(const estimator *self, timeline *line, double ceiling)
{
    const trace_link *link = &line->problem->trace->link;
    double out_speed = link->bytes_per_s[TASK_OUT];
    double in_speed = link->bytes_per_s[TASK_IN];
    double out_seconds_per_byte = 1 / out_speed;
    double in_seconds_per_byte = 1 / in_speed;
    double backlog = 0;
    double ahead = 0;
    double total = 0;
    int32_t bucket = 0;
    for (; bucket < line->bucket_count && total <= ceiling; bucket++) {
        const bucket_traffic *traffic = &line->traffic[bucket];
        double room = later(self->room_bytes[bucket], 0);
        ahead -= traffic->in_bytes;
        if (ahead < 0 || backlog > room) {
            double in_wait = later(-ahead, 0) * in_seconds_per_byte;
            double out_wait = later(backlog - room, 0) * out_seconds_per_byte;
            double wait = link->duplex ? later(in_wait, out_wait) : in_wait + out_wait;
            ahead += (link->duplex ? wait : in_wait) * in_speed;
            backlog = later(backlog - (link->duplex ? wait : out_wait) * out_speed, 0);
            total += wait;
        }
        double fetch_seconds = traffic->compute_seconds;
        if (!link->duplex) {
            fetch_seconds = later(fetch_seconds - backlog * out_seconds_per_byte, 0);
        }
        backlog = later(backlog - traffic->compute_seconds * out_speed, 0);
        ahead = earlier(ahead + fetch_seconds * in_speed, room - backlog);
        backlog += traffic->out_bytes;
    }
    line->work += WORK_STALL_BUCKET * bucket;
    return total + backlog * out_seconds_per_byte;
}

double estimate_cost(estimator *self, timeline *line, double ceiling)
{
    double cost = line->compute_seconds + self->traffic_price * line->moved_bytes +
                  self->copy_price * line->copy_count + self->write_price * line->stored_bytes;
    if (line->violations || line->failed || cost > ceiling) {
        return HUGE_VAL;
    }
    timeline_refresh(line);
    line->work += WORK_ESTIMATE + WORK_ESTIMATE_TWO_BUCKETS * line->bucket_count / 2;
    self->penalty_seconds = price_memory(self, line);
    self->penalty_seconds += self->host_limit_bytes < HUGE_VAL ? price_host(self, line) : 0;
    cost += self->penalty_seconds + self->holding_price * self->mean_bytes;
    self->stall_seconds = line->problem->trace->link.compute_seconds_per_byte * line->moved_bytes;
    if (cost <= ceiling && line->problem->trace->link.present && line->copy_count > 0) {
        self->stall_seconds += stall_seconds(self, line, ceiling - cost);
    }
    cost += self->stall_seconds;
    return cost <= ceiling ? cost : HUGE_VAL;
}
