/* The local cache of the Hugging Face hub, which `hf download` and transformers fill. */
#ifndef MODELS_HUB_CACHE_H
#define MODELS_HUB_CACHE_H

#include "models/hub/document.h"

/* Whether it has the form "name" or "owner/name". */
bool is_hub_name(const char *name);
/* From HF_HUB_CACHE, HF_HOME, XDG_CACHE_HOME or the home folder. */
path_text cache_root(void);
/* Finds the folder of the model's main branch. False if the cache lacks it. */
bool cache_find(const char *name, path_text *folder);

#endif
