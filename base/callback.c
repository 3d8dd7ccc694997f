/* Trusts neither a callback's status nor its message. */
#include "base/callback.h"

#include "base/error.h"

trainrt_status callback_conclude(trainrt_status status, const trainrt_error *theirs, const char *what,
                                 trainrt_error *error)
{
    if (status == TRAINRT_OK) {
        return TRAINRT_OK;
    }
    status = (unsigned)status > TRAINRT_CALLBACK_ERROR ? TRAINRT_CALLBACK_ERROR : status;
    if (theirs->message[0] == '\0') {
        return FAIL(error, status, "%s failed without a message", what);
    }
    return FAIL(error, status, "%s failed: %.*s", what, (int)sizeof theirs->message, theirs->message);
}
