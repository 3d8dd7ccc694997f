/* Where a model's files are, and the name by which an adapter finds its base. */
#ifndef MODELS_HUB_LOCATION_H
#define MODELS_HUB_LOCATION_H

#include "base/path.h"
#include "trainrt.h"

typedef struct {
    path_text folder;
    const char *hub_name; /* NULL for a folder that was named as such */
    const char *revision; /* of a hub name; NULL for the main branch */
} location;

/* What a model keeps of a location. The strings are for memory_free, and all NULL if it has no weights. */
typedef struct {
    char *folder;
    char *hub_name; /* also for a folder that lies in a hub cache */
    char *revision;
} base_origin;

/* `name` is a folder or a hub name. `revision` may be NULL. The location points to both. */
trainrt_status location_find(const char *name, const char *revision, location *found, trainrt_error *error);
/* As location_find, for the base that an adapter names. A relative path may also start at any of the folders
 * above the adapter. */
trainrt_status location_find_base(const char *adapter_folder, const char *name, const char *revision,
                                  location *found, trainrt_error *error);

trainrt_status base_origin_keep(const location *at, base_origin *origin, trainrt_error *error);
void base_origin_clear(base_origin *origin);
/* What an adapter in `adapter_folder` calls this base: its hub name, or else a relative path. */
path_text base_origin_name(const base_origin *origin, const char *adapter_folder);
/* Call it once the adapter's configuration is written. If the name does not lead from the adapter to the
 * base, this leaves the path where only this machine sees it. False if the file system has no such place. */
bool base_origin_leave_hint(const base_origin *origin, const char *adapter_folder);

#endif
