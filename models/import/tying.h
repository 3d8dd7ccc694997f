/* Whether the head of a model with weights is its table of tokens. */
#ifndef MODELS_IMPORT_TYING_H
#define MODELS_IMPORT_TYING_H

#include "models/models.h"

/* A configuration may tie the two where the weights or an adapter do not. This then gives the model a head of
 * its own, as transformers and PEFT do. */
trainrt_status tying_follow_weights(model *self, trainrt_error *error);

#endif
