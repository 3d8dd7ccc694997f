/* Each queue walks the list, takes the tasks of its kind, and publishes how far it has come. */
#include "runtime/devices/queues.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/thread.h"

typedef struct {
    queues *owner;
    task_kind kind;
    pthread_t thread;
    bool started;
} worker;

struct queues {
    task_runner *runner;
    void *context;
    worker workers[TASK_KIND_COUNT]; /* that of TASK_RUN has no thread */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    const task_list *list;
    double *task_seconds;
    bool busy[TASK_KIND_COUNT];
    int32_t ended[TASK_KIND_COUNT]; /* the last awaited task that has */
    bool stopping;
    trainrt_error failure;
};

static bool may_start(const queues *self, const device_task *task)
{
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        if (self->ended[queue] < task->waits[queue]) {
            return false;
        }
    }
    return true;
}

/* Called with the lock held, which it lets go while a task runs. */
static void drain(queues *self, task_kind kind)
{
    for (int32_t index = 0; index < self->list->task_count; index++) {
        const device_task *task = &self->list->tasks[index];
        if (task->kind != kind) {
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
        double start = clock_seconds();
        trainrt_status status = self->runner(self->context, task, &error);
        double seconds = clock_seconds() - start;
        pthread_mutex_lock(&self->lock);

        if (self->task_seconds != NULL) {
            self->task_seconds[index] = seconds;
            self->list->tasks[index].timed = (task_times){start, start + seconds};
        }
        if (status != TRAINRT_OK && self->failure.status == TRAINRT_OK) {
            error_set(&self->failure, status, "%s: %s", task->name, error.message);
        }
        if (task->awaited) {
            self->ended[kind] = index;
            pthread_cond_broadcast(&self->changed);
        }
    }
    self->busy[kind] = false;
    pthread_cond_broadcast(&self->changed);
}

static void *serve(void *argument)
{
    const worker *me = argument;
    queues *self = me->owner;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        if (self->busy[me->kind]) {
            drain(self, me->kind);
        } else {
            pthread_cond_wait(&self->changed, &self->lock);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static int start_worker(queues *self, task_kind kind)
{
    worker *new_worker = &self->workers[kind];
    *new_worker = (worker){.owner = self, .kind = kind};
    int cause = thread_start(&new_worker->thread, serve, new_worker);
    new_worker->started = cause == 0;
    return cause;
}

trainrt_status queues_create(task_runner *runner, void *context, queues **made, trainrt_error *error)
{
    queues *self = NEW(queues);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->runner = runner;
    self->context = context;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    int cause = start_worker(self, TASK_OUT);
    if (cause == 0) {
        cause = start_worker(self, TASK_IN);
    }
    if (cause != 0) {
        queues_destroy(self);
        return FAIL(error, TRAINRT_OUT_OF_MEMORY, "cannot start a thread for copies: %s", strerror(cause));
    }
    *made = self;
    return TRAINRT_OK;
}

void queues_destroy(queues *self)
{
    if (self == NULL) {
        return;
    }
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        if (self->workers[queue].started) {
            pthread_join(self->workers[queue].thread, NULL);
        }
    }
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    memory_free(self);
}

trainrt_status queues_execute(queues *self, const task_list *list, double *task_seconds, trainrt_error *error)
{
    pthread_mutex_lock(&self->lock);
    self->list = list;
    self->task_seconds = task_seconds;
    self->failure.status = TRAINRT_OK;
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        self->busy[queue] = true;
        self->ended[queue] = -1;
    }
    pthread_cond_broadcast(&self->changed);

    drain(self, TASK_RUN);
    while (self->busy[TASK_OUT] || self->busy[TASK_IN]) {
        pthread_cond_wait(&self->changed, &self->lock);
    }
    trainrt_status status = self->failure.status;
    if (status != TRAINRT_OK && error != NULL) {
        *error = self->failure;
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}
