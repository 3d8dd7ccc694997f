/* Reads energy counters. NVIDIA's libraries are loaded when they are needed, and so need no headers. */
#include "job/run/meter.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "job/files/files.h"

/* A reading can take milliseconds, and a RAPL counter takes minutes to start again. */
#define READING_INTERVAL_SECONDS 1
#define WATCHING_INTERVAL_SECONDS 5
#define GPU_PREFIX "cuda:"

static void give_up(energy_meter *self, const char *cause)
{
    meter_close(self);
    *self = (energy_meter){.name = "none", .note = cause};
}

/* ---- NVML ---- */

/* The libraries stay loaded, as the CUDA runtime's do. `function` points to a function's pointer. */
static bool find_function(const char *library, const char *name, void *function)
{
    void *loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    void *symbol = loaded ? dlsym(loaded, name) : NULL;
    memcpy(function, (const void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

/* NVML numbers cards in another order than CUDA, and ignores CUDA_VISIBLE_DEVICES. The bus is common. */
static bool find_bus(int ordinal, char *bus, int capacity)
{
    static const char library[] = "libcuda.so.1";
    int (*initialize)(unsigned flags);
    int (*get_device)(int *device, int ordinal);
    int (*get_bus)(char *bus, int capacity, int device);
    int device = 0;
    return find_function(library, "cuInit", &initialize) &&
           find_function(library, "cuDeviceGet", &get_device) &&
           find_function(library, "cuDeviceGetPCIBusId", &get_bus) && initialize(0) == 0 &&
           get_device(&device, ordinal) == 0 && get_bus(bus, capacity, device) == 0;
}

static void open_gpu(energy_meter *self, int ordinal)
{
    static const char library[] = "libnvidia-ml.so.1";
    int (*initialize)(void);
    int (*shut_down)(void);
    int (*get_gpu)(const char *bus, void **gpu);
    if (!find_function(library, "nvmlInit_v2", &initialize) ||
        !find_function(library, "nvmlShutdown", &shut_down) ||
        !find_function(library, "nvmlDeviceGetHandleByPciBusId_v2", &get_gpu) ||
        !find_function(library, "nvmlDeviceGetTotalEnergyConsumption", &self->read_gpu) ||
        initialize() != 0) {
        give_up(self, "NVML cannot be loaded");
        return;
    }
    self->close_gpu = shut_down;
    char bus[32];
    unsigned long long millijoules;
    if (!find_bus(ordinal, bus, sizeof bus) || get_gpu(bus, &self->gpu) != 0 ||
        self->read_gpu(self->gpu, &millijoules) != 0) {
        give_up(self, "NVML has no energy counter for this GPU");
        return;
    }
    self->name = "nvml";
    self->note = "NVML, for the whole card";
}

/* ---- RAPL ---- */

/* NaN if it cannot be read. */
static double read_microjoules(int descriptor)
{
    char text[32] = "";
    char *end = text;
    double microjoules = pread(descriptor, text, sizeof text - 1, 0) > 0 ? strtod(text, &end) : 0;
    return end != text ? microjoules : NAN;
}

static int open_in(const char *folder, const char *name)
{
    return open(path_join(folder, name).text, O_RDONLY | O_CLOEXEC);
}

/* Cores are part of their package, and "psys" includes both, so only these add up. */
static bool is_counted(const char *folder)
{
    char name[32] = "";
    FILE *file = fopen(path_join(folder, "name").text, "re");
    bool is_read = file && fgets(name, sizeof name, file);
    if (file) {
        fclose(file);
    }
    return is_read &&
           (strncmp(name, "package", strlen("package")) == 0 || strncmp(name, "dram", strlen("dram")) == 0);
}

static bool add_zone(rapl_counters *rapl, const char *folder)
{
    rapl_zone zone = {.descriptor = open_in(folder, "energy_uj")};
    if (zone.descriptor < 0) {
        return false;
    }
    int range = open_in(folder, "max_energy_range_uj");
    if (range >= 0) {
        zone.range_joules = 1e-6 * read_microjoules(range);
        close(range);
    }
    zone.joules = 1e-6 * read_microjoules(zone.descriptor);
    rapl->zones[rapl->zone_count++] = zone;
    return !isnan(zone.joules);
}

/* Called with the lock held. A counter that fails makes the sum NaN. */
static void read_zones(rapl_counters *rapl)
{
    for (rapl_zone *zone = rapl->zones; zone < rapl->zones + rapl->zone_count; zone++) {
        double joules = 1e-6 * read_microjoules(zone->descriptor);
        double used_joules = joules - zone->joules + (joules < zone->joules ? zone->range_joules : 0);
        rapl->unclaimed_joules += used_joules >= 0 ? used_joules : NAN;
        zone->joules = joules;
    }
}

static void *watch_zones(void *argument)
{
    rapl_counters *rapl = argument;
    while (rapl->is_watched) {
        sem_timedwait(&rapl->wake, &(struct timespec){.tv_sec = time(NULL) + WATCHING_INTERVAL_SECONDS});
        pthread_mutex_lock(&rapl->lock);
        read_zones(rapl);
        pthread_mutex_unlock(&rapl->lock);
    }
    return NULL;
}

static bool start_watching(rapl_counters *rapl)
{
    pthread_mutex_init(&rapl->lock, NULL);
    sem_init(&rapl->wake, 0, 0);
    rapl->is_watched = true;
    rapl->is_watched = thread_start(&rapl->thread, watch_zones, rapl) == 0;
    return rapl->is_watched;
}

static double claim_joules(rapl_counters *rapl)
{
    pthread_mutex_lock(&rapl->lock);
    read_zones(rapl);
    double joules = rapl->unclaimed_joules;
    rapl->unclaimed_joules = 0;
    pthread_mutex_unlock(&rapl->lock);
    return joules;
}

static void close_processors(rapl_counters *rapl)
{
    if (rapl->is_watched) {
        rapl->is_watched = false;
        sem_post(&rapl->wake);
        pthread_join(rapl->thread, NULL);
        sem_destroy(&rapl->wake);
        pthread_mutex_destroy(&rapl->lock);
    }
    for (; rapl->zone_count > 0; rapl->zone_count--) {
        close(rapl->zones[rapl->zone_count - 1].descriptor);
    }
}

static void open_processors(energy_meter *self, const char *powercap_folder)
{
    glob_t found = {0};
    glob(path_join(powercap_folder, "intel-rapl:*").text, 0, NULL, &found);
    bool is_readable = true;
    for (size_t i = 0; i < found.gl_pathc && is_readable && self->rapl.zone_count < MOST_RAPL_ZONES; i++) {
        is_readable = !is_counted(found.gl_pathv[i]) || add_zone(&self->rapl, found.gl_pathv[i]);
    }
    globfree(&found);
    self->name = "rapl";
    self->note = "RAPL, for the whole of the processors";
    if (!is_readable) {
        give_up(self, "RAPL's energy_uj cannot be read, which on most systems takes root");
    } else if (self->rapl.zone_count == 0) {
        give_up(self, "this system shows no RAPL counters");
    } else if (!start_watching(&self->rapl)) {
        give_up(self, "a thread to read RAPL's counters cannot be started");
    }
}

/* ---- Both ---- */

void meter_open(energy_meter *self, const char *device, const char *powercap_folder)
{
    *self = (energy_meter){0};
    if (strncmp(device, GPU_PREFIX, strlen(GPU_PREFIX)) == 0) {
        open_gpu(self, (int)strtol(device + strlen(GPU_PREFIX), NULL, 10));
    } else {
        open_processors(self, powercap_folder);
    }
}

void meter_close(energy_meter *self)
{
    close_processors(&self->rapl);
    if (self->close_gpu) {
        self->close_gpu();
    }
    self->close_gpu = NULL;
    self->read_gpu = NULL;
    self->is_running = false;
}

/* What has been used since the last reading counts if the meter runs. */
static void take_reading(energy_meter *self)
{
    double used_joules = self->rapl.is_watched ? claim_joules(&self->rapl) : 0;
    if (self->read_gpu) {
        unsigned long long millijoules;
        double joules = self->read_gpu(self->gpu, &millijoules) == 0 ? 1e-3 * (double)millijoules : NAN;
        used_joules = joules - self->gpu_joules;
        self->gpu_joules = joules;
    }
    self->joules += self->is_running ? used_joules : 0;
    self->read_at_seconds = clock_seconds();
    if (!(used_joules >= 0)) {
        give_up(self, "its counter failed during the run");
    }
}

void meter_run(energy_meter *self)
{
    if (!self->is_running) {
        take_reading(self);
        self->is_running = true;
    }
}

void meter_pause(energy_meter *self)
{
    if (self->is_running) {
        take_reading(self);
        self->is_running = false;
    }
}

void meter_count_step(energy_meter *self)
{
    self->steps += self->is_running;
    if (self->is_running && clock_seconds() - self->read_at_seconds >= READING_INTERVAL_SECONDS) {
        take_reading(self);
    }
}

double meter_joules_per_step(const energy_meter *self)
{
    return self->steps > 0 && self->joules > 0 ? self->joules / (double)self->steps : NAN;
}
