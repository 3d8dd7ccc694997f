/* The local cache of the Hugging Face hub, which `hf download` and transformers fill. */
#ifndef MODELS_HUB_CACHE_H
#define MODELS_HUB_CACHE_H

#include "models/hub/document.h"

/* Whether it has the form "name" or "owner/name". */
bool is_hub_name(const char *name);
/* From HF_HUB_CACHE, HF_HOME, XDG_CACHE_HOME or the home folder. */
path_text cache_root(void);
/* Finds the folder of a branch, a tag or a commit, or with a NULL `revision` that of the main branch. Returns
 * false if the cache lacks it. */
bool cache_find(const char *name, const char *revision, path_text *folder);

typedef struct {
    char name[256];
    char commit[128];
    bool is_main;
} cache_entry;

/* The reverse, for a folder of any cache. False for another folder. Its path has no links and no dots. */
bool cache_identify(const char *folder, cache_entry *entry);

#endif
