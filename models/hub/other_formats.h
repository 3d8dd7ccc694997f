/* Names what a user gave in place of a model's folder, and says what to give instead. */
#ifndef MODELS_HUB_OTHER_FORMATS_H
#define MODELS_HUB_OTHER_FORMATS_H

#include "trainrt.h"

/* Fails if the file is known to be something other than a configuration. */
trainrt_status other_formats_check_file(const char *path, trainrt_error *error);
/* For a folder without safetensors: fails if it has weights in another format. */
trainrt_status other_formats_check_folder(const char *folder, trainrt_error *error);

#endif
