/* Starting the library's own threads. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

#include "base/processors.h"

/* Signals belong to the application's threads, so ours start with all of them blocked. Nor do they inherit
 * the one place to which OpenMP may have pinned the caller. Returns 0 or an errno value. */
static inline int thread_start(pthread_t *thread, void *(*work)(void *), void *argument)
{
    sigset_t all;
    sigset_t former;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    int cause = pthread_create(thread, NULL, work, argument);
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    if (cause == 0) {
        processors_unpin(*thread);
    }
    return cause;
}

#endif
