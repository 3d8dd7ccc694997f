/* Finds machines, and keeps this one's measurements in the user's cache. */
#include "study/machines.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/text.h"
#include "cli/output/output.h"
#include "job/files.h"
#include "job/job.h"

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
static trainrt_status find_cache_path(const options *given, const trainrt_machine *machine, path_text *path,
                                      trainrt_error *error)
{
    trainrt_machine_report report = {.size = sizeof report};
    TRY(trainrt_machine_describe(machine, &report, error));
    char key[PATH_MAX] = "";
    text_append(key, sizeof key, "%s %s %s %s", trainrt_version(), report.name, report.description,
                given->swap_folder ? given->swap_folder : "");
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

bool machines_remember(const options *given, const trainrt_machine *machine)
{
    trainrt_error error;
    path_text path;
    trainrt_status status = find_cache_path(given, machine, &path, &error);
    if (status == TRAINRT_OK) {
        make_parents(path);
        status = trainrt_machine_save(machine, path.text, &error);
    }
    if (status != TRAINRT_OK) {
        output_say(TRAINRT_WARNING, "the measurements cannot be kept for --machine this: %s", error.message);
    }
    return status == TRAINRT_OK;
}

static trainrt_status open_this(const options *given, trainrt_machine **machine, trainrt_error *error)
{
    trainrt_device_options device = device_of(given);
    trainrt_machine *rough;
    TRY(trainrt_machine_create(&device, &rough, error));
    path_text path;
    bool has_path = find_cache_path(given, rough, &path, NULL) == TRAINRT_OK;
    trainrt_machine_destroy(rough);
    if (has_path && trainrt_machine_load(path.text, machine, NULL) == TRAINRT_OK) {
        return TRAINRT_OK;
    }
    output_say(TRAINRT_NOTE, "`trainrt check` has not measured this device yet, so that is done now, once");
    TRY(machines_measure(given, MEASURE_ALL, machine, error));
    machines_remember(given, *machine);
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

trainrt_status machines_open(const options *given, trainrt_machine **machine, trainrt_error *error)
{
    *machine = NULL;
    if (!given->machine) {
        bool has_clock = given->clock.hz > 0 || given->clock.share > 0;
        return has_clock ? FAIL(error, TRAINRT_INVALID,
                                "--clock needs --machine: it changes an estimate, and never a real card")
                         : TRAINRT_OK;
    }
    bool is_this = text_equal(given->machine, THIS_MACHINE);
    if (!is_this && (given->device || given->threads)) {
        return FAIL(error, TRAINRT_INVALID, "%s has no meaning together with --machine %s",
                    given->device ? "--device" : "--threads", given->machine);
    }
    const char *flag = "--machine";
    trainrt_status status =
        is_this ? open_this(given, machine, error) : trainrt_machine_load(given->machine, machine, error);
    if (status == TRAINRT_OK) {
        flag = "--clock";
        status = set_clock(given->clock, *machine, error);
    }
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", flag);
        trainrt_machine_destroy(*machine);
        *machine = NULL;
    }
    return status;
}

double machines_peak_flops_per_s(const trainrt_machine_report *machine, const options *given)
{
    double special = given->dtype == TRAINRT_BF16 ? machine->bf16_flops_per_s
                     : given->allows_tf32         ? machine->tf32_flops_per_s
                                                  : 0;
    return special > 0 ? special : machine->f32_flops_per_s;
}
