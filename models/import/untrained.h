/* Finds the tokens whose rows in a stored table were never trained. */
#ifndef MODELS_IMPORT_UNTRAINED_H
#define MODELS_IMPORT_UNTRAINED_H

#include "models/opened.h"

/* Takes the tokens whose rows were trained out of `tokens`. The table must be a matrix of weights, with a row
 * for each token of the vocabulary. */
trainrt_status untrained_select(const stored_tensor *table, token_list *tokens, trainrt_error *error);

#endif
