/* Failures of the callbacks that callers give us. */
#ifndef BASE_CALLBACK_H
#define BASE_CALLBACK_H

#include "trainrt.h"

/* Returns what a callback returned. After a failure, `error` gets the message that it left in `theirs`, which
 * began empty. `what` names it, such as "the kernel". */
trainrt_status callback_conclude(trainrt_status status, const trainrt_error *theirs, const char *what,
                                 trainrt_error *error);

#endif
