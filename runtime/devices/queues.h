/* Three queues on threads: `run` tasks on the caller's, and one more thread for each direction of copying. */
#ifndef RUNTIME_DEVICES_QUEUES_H
#define RUNTIME_DEVICES_QUEUES_H

#include "runtime/devices/device.h"

/* Does one task, on its queue's thread. */
typedef trainrt_status task_runner(void *context, const device_task *task, trainrt_error *error);

typedef struct queues queues;

trainrt_status queues_create(task_runner *runner, void *context, queues **made, trainrt_error *error);
void queues_destroy(queues *self);

/* As a device's `execute`. After the first failure no more tasks start. */
trainrt_status queues_execute(queues *self, const task_list *list, double *task_seconds,
                              trainrt_error *error);

#endif
