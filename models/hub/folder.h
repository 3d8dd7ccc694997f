/* Finds the files of a folder by their names. Patterns are the shell's, with its @(a|b) and the like. */
#ifndef MODELS_HUB_FOLDER_H
#define MODELS_HUB_FOLDER_H

#include "base/path.h"
#include "models/models.h"

/* Visits the regular files that match, in no order. A folder that does not exist has none. */
trainrt_status folder_visit_matches(const char *folder, const char *pattern, model_file_visitor *visitor,
                                    void *context, trainrt_error *error);
bool folder_has_match(const char *folder, const char *pattern);

#endif
