/* A model's image processor, as transformers' AutoImageProcessor finds and understands it. */
#ifndef DATA_IMAGES_PROCESSOR_H
#define DATA_IMAGES_PROCESSOR_H

#include "data/dataset.h"

#define LARGEST_RESIZED_SIDE 65536

/* Leaves `preprocessing` as it is if the folder has no image processor. */
trainrt_status image_processor_read(const char *folder, image_preprocessing *preprocessing,
                                    trainrt_error *error);

#endif
