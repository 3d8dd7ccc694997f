/* A trainer's base: frozen weights that the caller supplies to every trainer of a run, as the model under a
 * LoRA adapter is. A checkpoint holds a checksum of each in place of its values, and refuses a trainer with
 * another base. The state hash leaves their values out. */
#ifndef TRAINRT_FILES_H
#define TRAINRT_FILES_H

#include "trainrt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A run of bytes in a file. */
typedef struct trainrt_extent {
    const char *path;
    int64_t offset_bytes;
    int64_t bytes;
} trainrt_extent;

/* Says where a parameter that the graph declared `in_file` lies. The extents, one after another, are its
 * stored bytes. Every such parameter must be bound once before the trainer starts, and is then part of the
 * base: it is read in place, and cannot be written. A file that changes while the trainer uses it is
 * TRAINRT_IO_ERROR. */
TRAINRT_API trainrt_status trainrt_trainer_bind(trainrt_trainer *trainer, const char *name,
                                                const trainrt_extent *extents, int32_t extent_count,
                                                trainrt_error *error);

/* Makes any other frozen parameter part of the base, with the values that it has now. A NULL name means all
 * of them. The caller promises to give it these values again before loading a checkpoint. Writing to it takes
 * it out of the base. */
TRAINRT_API trainrt_status trainrt_trainer_add_to_base(trainrt_trainer *trainer, const char *name,
                                                       trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
