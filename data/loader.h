/* Reads batches ahead on a thread of its own, so that loading overlaps the step. */
#ifndef DATA_LOADER_H
#define DATA_LOADER_H

#include "data/dataset.h"

/* The most RAM that a loader keeps batches in. What is beyond it goes through a scratch file if it is costly
 * to make, and is otherwise read when it is asked for. */
#define DATA_LOADER_BYTES (INT64_C(16) << 20)

/* One thread at a time may call a loader. */
typedef struct data_loader data_loader;

/* `data` must outlive the loader. A NULL `scratch_folder` means the default. */
trainrt_status data_loader_create(const dataset *data, const char *scratch_folder, data_loader **loader,
                                  trainrt_error *error);
void data_loader_destroy(data_loader *loader);

/* Gives what dataset_read gives, for any batch in any order. Meanwhile it prepares the batch that follows
 * this one in its split. A failure there is reported when that batch is read. */
trainrt_status data_loader_read(data_loader *loader, data_batch batch, data_field field, int64_t first,
                                int64_t count, void *elements, trainrt_error *error);

#endif
