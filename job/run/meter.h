/* An energy meter: NVML's counter of a GPU, or RAPL's of the processors and their memory. It only reads. */
#ifndef JOB_RUN_METER_H
#define JOB_RUN_METER_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

#define POWERCAP_FOLDER "/sys/class/powercap"
#define MOST_RAPL_ZONES 32

typedef struct {
    int descriptor;
    double range_joules; /* at which its counter starts again */
    double joules;       /* at the last reading */
} rapl_zone;

/* A counter starts again every few minutes, and a step can be longer. So a thread reads them in between. */
typedef struct {
    rapl_zone zones[MOST_RAPL_ZONES];
    int32_t zone_count;
    double unclaimed_joules; /* used since the meter last asked */
    pthread_mutex_t lock;    /* of the zones' readings and that sum, while the thread runs */
    pthread_t thread;
    sem_t wake; /* makes the thread read at once */
    _Atomic bool is_watched;
} rapl_counters;

typedef struct {
    const char *name; /* "nvml", "rapl", or "none" */
    const char *note; /* for people: what it covers, or why there is none */
    double joules;    /* used while it ran */
    int64_t steps;    /* taken while it ran */

    bool is_running;
    double read_at_seconds;
    rapl_counters rapl;
    void *gpu;
    int (*read_gpu)(void *gpu, unsigned long long *millijoules);
    int (*close_gpu)(void);
    double gpu_joules;
} energy_meter;

/* `device` is as a trainer reports it. A meter that is not there, or fails later, is named "none". It must
 * not move while it is open. */
void meter_open(energy_meter *self, const char *device, const char *powercap_folder);
void meter_close(energy_meter *self);

/* Each of these two does nothing if the meter is already in that state. */
void meter_run(energy_meter *self);
void meter_pause(energy_meter *self);
/* Counts only while the meter runs. */
void meter_count_step(energy_meter *self);

/* NaN without a meter, or if its counter has not moved. */
double meter_joules_per_step(const energy_meter *self);

#endif
