/* Finds the tokens whose rows in a stored table were never trained. */
#ifndef MODELS_HUB_UNTRAINED_H
#define MODELS_HUB_UNTRAINED_H

#include "models/extras.h"

/* Takes the tokens whose rows were trained out of `tokens`. The table is a matrix of floats with a row for
 * each. */
trainrt_status untrained_select(const stored_tensor *table, token_list *tokens, trainrt_error *error);

#endif
