/* Tensors to and from other frameworks, by DLPack 0.6 or later. A DLTensor is the `dl_tensor` of either kind
 * of managed tensor. These calls borrow it, and never call its deleter. */
#ifndef TRAINRT_DLPACK_H
#define TRAINRT_DLPACK_H

#include <dlpack/dlpack.h>

#include "trainrt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Copy all of a named tensor from or into one of the same dtype and shape, with any strides, in memory that
 * the host can address. A tensor without axes stands for the shape {1}. The bytes are copied and never
 * shared, since a plan moves the trainer's tensors about. */
TRAINRT_API trainrt_status trainrt_trainer_write_dlpack(trainrt_trainer *trainer, const char *name,
                                                        const DLTensor *source, trainrt_error *error);
TRAINRT_API trainrt_status trainrt_trainer_read_dlpack(trainrt_trainer *trainer, const char *name,
                                                       const DLTensor *destination, trainrt_error *error);

/* Describes an operand of a custom op's kernel, on the host or the GPU, without a copy. The view has strides,
 * as DLPack 1.2 demands, and lasts for the kernel's call. */
TRAINRT_API trainrt_status trainrt_operand_dlpack(const trainrt_op_call *call, const trainrt_operand *operand,
                                                  DLTensor *view, trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
