/* The caller and the helper each take the next chunk that nobody has. */
#include "runtime/devices/io_workers.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/thread.h"
#include "runtime/devices/system.h"

struct io_workers {
    char *buffers; /* the caller's, then the helper's */
    pthread_t helper;
    bool has_helper;
    pthread_mutex_t turn; /* held for a whole transfer */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    io_chunk_function *do_chunk;
    const void *transfer;
    int64_t next;
    int64_t end;
    bool helper_is_busy;
    bool stopping;
    double helper_seconds;
    trainrt_error failure;
};

/* Called with the lock held, which it lets go while a chunk is done. */
static void take_chunks(io_workers *self, char *buffer)
{
    io_chunk_function *do_chunk = self->do_chunk;
    const void *transfer = self->transfer;
    while (self->next < self->end) {
        int64_t chunk = self->next++;
        pthread_mutex_unlock(&self->lock);
        trainrt_error error;
        trainrt_status status = do_chunk(transfer, chunk, buffer, &error);
        pthread_mutex_lock(&self->lock);
        if (status != TRAINRT_OK && self->failure.status == TRAINRT_OK) {
            self->failure = error;
            self->next = self->end;
        }
    }
}

static void *help(void *argument)
{
    io_workers *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        if (self->next < self->end) {
            double start = clock_thread_seconds();
            self->helper_is_busy = true;
            take_chunks(self, self->buffers + IO_BUFFER_BYTES);
            self->helper_is_busy = false;
            self->helper_seconds += clock_thread_seconds() - start;
            pthread_cond_broadcast(&self->changed);
        } else {
            pthread_cond_wait(&self->changed, &self->lock);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static trainrt_status set_up(io_workers *self, trainrt_error *error)
{
    TRY(system_map(2 * IO_BUFFER_BYTES, &self->buffers, error));
    int cause = thread_start(&self->helper, help, self);
    if (cause != 0) {
        return FAIL(error, TRAINRT_OUT_OF_MEMORY, "cannot start a thread for the disk: %s", strerror(cause));
    }
    self->has_helper = true;
    return TRAINRT_OK;
}

trainrt_status io_workers_create(io_workers **made, trainrt_error *error)
{
    io_workers *self = NEW(io_workers);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    pthread_mutex_init(&self->turn, NULL);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    trainrt_status status = set_up(self, error);
    if (status != TRAINRT_OK) {
        io_workers_destroy(self);
        return status;
    }
    *made = self;
    return TRAINRT_OK;
}

void io_workers_destroy(io_workers *self)
{
    if (self == NULL) {
        return;
    }
    if (self->has_helper) {
        pthread_mutex_lock(&self->lock);
        self->stopping = true;
        pthread_cond_broadcast(&self->changed);
        pthread_mutex_unlock(&self->lock);
        pthread_join(self->helper, NULL);
    }
    system_unmap(self->buffers, 2 * IO_BUFFER_BYTES);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    pthread_mutex_destroy(&self->turn);
    memory_free(self);
}

trainrt_status io_workers_run(io_workers *self, io_chunk_function *do_chunk, const void *transfer,
                              int64_t first, int64_t end, trainrt_error *error)
{
    pthread_mutex_lock(&self->turn);
    pthread_mutex_lock(&self->lock);
    self->do_chunk = do_chunk;
    self->transfer = transfer;
    self->next = first;
    self->end = end;
    self->failure.status = TRAINRT_OK;
    if (end - first > 1) {
        pthread_cond_broadcast(&self->changed);
    }
    take_chunks(self, self->buffers);
    while (self->helper_is_busy) {
        pthread_cond_wait(&self->changed, &self->lock);
    }
    trainrt_status status = self->failure.status;
    if (status != TRAINRT_OK && error != NULL) {
        *error = self->failure;
    }
    pthread_mutex_unlock(&self->lock);
    pthread_mutex_unlock(&self->turn);
    return status;
}

double io_workers_helper_seconds(io_workers *self)
{
    pthread_mutex_lock(&self->lock);
    double seconds = self->helper_seconds;
    pthread_mutex_unlock(&self->lock);
    return seconds;
}
