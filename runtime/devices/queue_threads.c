/* Each queue's thread goes through the list, does its own tasks, and publishes how far it has come. */
#include "runtime/devices/queue_threads.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/thread.h"

typedef struct {
    queue_threads *owner;
    task_queue queue;
    pthread_t thread;
    bool started;
} worker;

struct queue_threads {
    task_function *do_task;
    void *context;
    worker workers[QUEUE_COUNT]; /* that of QUEUE_COMPUTE has no thread */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    const task_list *list;
    double *task_seconds;
    bool busy[QUEUE_COUNT];
    task_per_queue ended; /* the last awaited task that has ended */
    bool stopping;
    trainrt_error failure;
};

static bool may_start(const queue_threads *self, const device_task *task)
{
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        if (self->ended.on[queue] < task->waits.on[queue]) {
            return false;
        }
    }
    return true;
}

/* Called with the lock held, which it lets go while a task runs. */
static void drain(queue_threads *self, task_queue queue)
{
    const task_list list = *self->list;
    double *task_seconds = self->task_seconds;
    for (int32_t index = 0; index < list.task_count; index++) {
        device_task *task = &list.tasks[index];
        if (task_kind_queue(task->kind) != queue) {
            continue;
        }
        while (self->failure.status == TRAINRT_OK && !may_start(self, task)) {
            pthread_cond_wait(&self->changed, &self->lock);
        }
        if (self->failure.status != TRAINRT_OK) {
            break;
        }
        pthread_mutex_unlock(&self->lock);
        trainrt_error error;
        double start = task_seconds != NULL ? clock_seconds() : 0;
        trainrt_status status = self->do_task(self->context, task, &error);
        double seconds = task_seconds != NULL ? clock_seconds() - start : 0;
        pthread_mutex_lock(&self->lock);

        if (task_seconds != NULL) {
            task_seconds[index] = seconds;
            task->timed = (task_times){start, start + seconds};
        }
        if (status != TRAINRT_OK && self->failure.status == TRAINRT_OK) {
            error_set(&self->failure, status, "%s: %s", task->name, error.message);
        }
        if (task->awaited) {
            self->ended.on[queue] = index;
            pthread_cond_broadcast(&self->changed);
        }
    }
    self->busy[queue] = false;
    pthread_cond_broadcast(&self->changed);
}

static void *serve(void *argument)
{
    const worker *me = argument;
    queue_threads *self = me->owner;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        if (self->busy[me->queue]) {
            drain(self, me->queue);
        } else {
            pthread_cond_wait(&self->changed, &self->lock);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static int start_worker(queue_threads *self, task_queue queue)
{
    worker *new_worker = &self->workers[queue];
    *new_worker = (worker){.owner = self, .queue = queue};
    int cause = thread_start(&new_worker->thread, serve, new_worker);
    new_worker->started = cause == 0;
    return cause;
}

trainrt_status queue_threads_create(task_function *do_task, void *context, queue_threads **made,
                                    trainrt_error *error)
{
    queue_threads *self = NEW(queue_threads);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->do_task = do_task;
    self->context = context;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    int cause = 0;
    for (task_queue queue = 0; queue < QUEUE_COUNT && cause == 0; queue++) {
        cause = queue != QUEUE_COMPUTE ? start_worker(self, queue) : 0;
    }
    if (cause != 0) {
        queue_threads_destroy(self);
        return FAIL(error, TRAINRT_OUT_OF_MEMORY, "cannot start a thread for copies: %s", strerror(cause));
    }
    *made = self;
    return TRAINRT_OK;
}

void queue_threads_destroy(queue_threads *self)
{
    if (self == NULL) {
        return;
    }
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        if (self->workers[queue].started) {
            pthread_join(self->workers[queue].thread, NULL);
        }
    }
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    memory_free(self);
}

trainrt_status queue_threads_execute(queue_threads *self, const task_list *list, double *task_seconds,
                                     trainrt_error *error)
{
    pthread_mutex_lock(&self->lock);
    self->list = list;
    self->task_seconds = task_seconds;
    self->failure.status = TRAINRT_OK;
    self->ended = no_tasks();
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        self->busy[queue] = true;
    }
    pthread_cond_broadcast(&self->changed);

    drain(self, QUEUE_COMPUTE);
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        while (self->busy[queue]) {
            pthread_cond_wait(&self->changed, &self->lock);
        }
    }
    trainrt_status status = self->failure.status;
    if (status != TRAINRT_OK && error != NULL) {
        *error = self->failure;
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}
