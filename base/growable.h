/* Public structs that begin with their size, so that a later release can add fields. */
#ifndef BASE_GROWABLE_H
#define BASE_GROWABLE_H

#include "trainrt.h"

/* Copies a caller's struct into ours, with zero for the fields that it lacks, or for all if it is NULL.
 * Fields from a later release are refused unless they are zero. */
trainrt_status growable_read(const void *theirs, void *ours, size_t our_bytes, const char *type_name,
                             trainrt_error *error);

/* Copies as much of our struct as the caller's has room for, and leaves its size. */
trainrt_status growable_write(void *theirs, const void *ours, size_t our_bytes, const char *type_name,
                              trainrt_error *error);

#endif
