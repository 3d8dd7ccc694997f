/* Finds machines, and keeps this one's measurements in the user's cache. */
#include "study/machines/machines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/text.h"
#include "job/files/files.h"
#include "job/options/table.h"
#include "study/machines/calibration.h"

/* Empty if the user has no home. */
static path_text cache_folder(void)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (cache && cache[0]) {
        return path_join(cache, "trainrt");
    }
    return home && home[0] ? path_join(home, ".cache/trainrt") : (path_text){""};
}

/* Times hold for one release, device, thread count and swap folder, so each has a file of its own. */
static trainrt_status find_cache_path(const job_options *options, const trainrt_machine *machine,
                                      path_text *path, trainrt_error *error)
{
    trainrt_machine_report report = {.size = sizeof report};
    TRY(trainrt_machine_describe(machine, &report, error));
    char key[PATH_MAX] = "";
    text_append(key, sizeof key, "%s %s %s %s", trainrt_version(), report.name, report.description,
                options->swap_folder ? options->swap_folder : "");
    char name[64];
    snprintf(name, sizeof name, "machine-%016llx.json", (unsigned long long)XXH3_64bits(key, strlen(key)));
    *path = cache_folder();
    if (!path->text[0]) {
        return FAIL(error, TRAINRT_IO_ERROR, "neither XDG_CACHE_HOME nor HOME is set");
    }
    *path = path_join(path->text, name);
    return TRAINRT_OK;
}

/* Writing the file reports a folder that could not be made. */
static void make_parents(path_text path)
{
    for (char *slash = strchr(path.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path.text, 0700);
        *slash = '/';
    }
}

bool machines_remember(const job_options *options, const trainrt_machine *machine, event_sink *events)
{
    trainrt_error error;
    path_text path;
    trainrt_status status = find_cache_path(options, machine, &path, &error);
    if (status == TRAINRT_OK) {
        make_parents(path);
        status = trainrt_machine_save(machine, path.text, &error);
    }
    if (status != TRAINRT_OK) {
        events_warning(events, "the measurements cannot be kept for --machine this: %s", error.message);
    }
    return status == TRAINRT_OK;
}

static trainrt_status open_this(const job_options *options, event_sink *events, trainrt_machine **machine,
                                trainrt_error *error)
{
    trainrt_device_options device = job_device_options(options, events);
    device.log = events_log_warnings; /* a sweep comes here for each point */
    trainrt_machine *rough;
    TRY(trainrt_machine_create(&device, &rough, error));
    path_text path;
    bool has_path = find_cache_path(options, rough, &path, NULL) == TRAINRT_OK;
    trainrt_machine_destroy(rough);
    if (has_path && trainrt_machine_load(path.text, machine, NULL) == TRAINRT_OK) {
        return TRAINRT_OK;
    }
    events_note(events, "`trainrt check` has not measured this device yet, so that is done now, once");
    TRY(calibration_measure(options, MEASURE_ALL, events, machine, error));
    machines_remember(options, *machine, events);
    return TRAINRT_OK;
}

static trainrt_status set_clock(clock_choice clock, trainrt_machine *machine, trainrt_error *error)
{
    trainrt_machine_report report = {.size = sizeof report};
    TRY(trainrt_machine_describe(machine, &report, error));
    if (clock.hz > 0 && report.full_clock_hz == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "the full clock of %s is not known, so give a share, such as 80%%", report.name);
    }
    double share = clock.hz > 0 ? clock.hz / report.full_clock_hz : clock.share;
    return share > 0 ? trainrt_machine_set_clock(machine, share, error) : TRAINRT_OK;
}

trainrt_status machines_open(const job_options *options, event_sink *events, trainrt_machine **machine,
                             trainrt_error *error)
{
    *machine = NULL;
    if (!options->machine) {
        bool has_clock = options->clock.hz > 0 || options->clock.share > 0;
        return has_clock ? FAIL(error, TRAINRT_INVALID,
                                "--clock needs --machine: it changes an estimate, and never a real card")
                         : TRAINRT_OK;
    }
    bool is_this = text_equal(options->machine, THIS_MACHINE);
    bool has_device = options_is_set(options, "--device");
    if (!is_this && (has_device || options->threads)) {
        return FAIL(error, TRAINRT_INVALID, "%s has no meaning together with --machine %s",
                    has_device ? "--device" : "--threads", options->machine);
    }
    const char *flag = "--machine";
    trainrt_status status = is_this ? open_this(options, events, machine, error)
                                    : trainrt_machine_load(options->machine, machine, error);
    if (status == TRAINRT_OK) {
        flag = "--clock";
        status = set_clock(options->clock, *machine, error);
    }
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", flag);
        trainrt_machine_destroy(*machine);
        *machine = NULL;
    }
    return status;
}

trainrt_status machines_open_job(const job_options *options, job_purpose purpose, event_sink *events,
                                 job_state **job, trainrt_error *error)
{
    TRY(job_open_model(options, purpose, events, job, error));
    if (!options->trains_points) {
        model_plan_as_folder(&(*job)->network);
    }
    TRY(machines_open(options, events, &(*job)->machine, error));
    return job_open_data(*job, error);
}

trainrt_status machines_create_job(const job_options *options, job_purpose purpose, event_sink *events,
                                   job_state **job, trainrt_error *error)
{
    TRY(machines_open_job(options, purpose, events, job, error));
    return job_plan(*job, error);
}
