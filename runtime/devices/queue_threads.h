/* The queues as threads: QUEUE_COMPUTE runs on the caller's, and every other queue has one of its own. */
#ifndef RUNTIME_DEVICES_QUEUE_THREADS_H
#define RUNTIME_DEVICES_QUEUE_THREADS_H

#include "runtime/devices/task.h"

/* Does one task, on its queue's thread. */
typedef trainrt_status task_function(void *context, const device_task *task, trainrt_error *error);

typedef struct queue_threads queue_threads;

trainrt_status queue_threads_create(task_function *do_task, void *context, queue_threads **made,
                                    trainrt_error *error);
void queue_threads_destroy(queue_threads *self);

/* As a device's `execute`. After the first failure no more tasks start. */
trainrt_status queue_threads_execute(queue_threads *self, const task_list *list, double *task_seconds,
                                     trainrt_error *error);

#endif
