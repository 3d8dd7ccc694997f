/* Copies between named tensors and DLPack's, which may have any strides. */
#include "trainrt_dlpack.h"

#include <stdatomic.h>
#include <string.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/size.h"
#include "ops/graph/op.h"

/* A strided tensor passes through a buffer of this size. */
#define PIECE_BYTES (2 * MIB)

static DLDataType dlpack_type(trainrt_dtype dtype)
{
    const dtype_traits *traits = dtype_of(dtype);
    return (DLDataType){traits->dlpack_code, (uint8_t)(8 * traits->block_bytes / traits->block_elements), 1};
}

/* DLPack cannot describe blocks with scales, so such a tensor is a vector of its stored bytes. */
static tensor_type type_of(const trainrt_tensor_report *report)
{
    if (dtype_of(report->dtype)->block_elements > 1) {
        return (tensor_type){.dtype = TRAINRT_U8, .rank = 1, .dims = {report->bytes}};
    }
    tensor_type type = {.dtype = report->dtype, .rank = report->shape.rank};
    memcpy(type.dims, report->shape.dims, sizeof type.dims);
    return type;
}

static trainrt_status check_tensor(const DLTensor *theirs, const tensor_type *ours, trainrt_error *error)
{
    static const char *const CODES[] = {
        [kDLInt] = "int", [kDLUInt] = "uint", [kDLFloat] = "float", [kDLBfloat] = "bfloat"};
    DLDeviceType place = theirs->device.device_type;
    if (place != kDLCPU && place != kDLCUDAHost) {
        return FAIL(error, TRAINRT_INVALID, "it is on a device of DLPack's type %d; copy it to the host",
                    (int)place);
    }
    DLDataType dtype = theirs->dtype;
    DLDataType wanted = dlpack_type(ours->dtype);
    if (memcmp(&dtype, &wanted, sizeof dtype) != 0) {
        const char *code =
            dtype.code < COUNT_OF(CODES) && CODES[dtype.code] != NULL ? CODES[dtype.code] : "other";
        return FAIL(error, TRAINRT_INVALID, "it must be %s, but its elements are %s%d%s",
                    type_format(ours).text, code, dtype.bits, dtype.lanes != 1 ? " vectors" : "");
    }
    if (theirs->data == NULL || (theirs->ndim > 0 && theirs->shape == NULL)) {
        return FAIL(error, TRAINRT_INVALID, "its data or shape is NULL");
    }
    if (theirs->ndim < 0 || theirs->ndim > TRAINRT_MAX_RANK) {
        return FAIL(error, TRAINRT_INVALID, "it must be %s, but has %d axes", type_format(ours).text,
                    theirs->ndim);
    }
    tensor_type given = {.dtype = ours->dtype, .rank = theirs->ndim > 0 ? theirs->ndim : 1, .dims = {1}};
    for (int32_t axis = 0; axis < theirs->ndim; axis++) {
        given.dims[axis] = theirs->shape[axis];
    }
    return shape_expect(&given, "it", *ours, error);
}

static bool is_dense(const DLTensor *tensor)
{
    int64_t stride = 1;
    for (int32_t axis = tensor->ndim - 1; tensor->strides != NULL && axis >= 0; axis--) {
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride) {
            return false;
        }
        stride *= tensor->shape[axis];
    }
    return true;
}

/* The address of an element, counted in the order of a dense tensor. */
static char *element_at(const DLTensor *tensor, int64_t index)
{
    int64_t offset = 0;
    for (int32_t axis = tensor->ndim - 1; axis >= 0; axis--) {
        offset += index % tensor->shape[axis] * tensor->strides[axis];
        index /= tensor->shape[axis];
    }
    return (char *)tensor->data + tensor->byte_offset + offset * (tensor->dtype.bits / 8);
}

/* Between a strided tensor and the dense piece of it that begins at `offset_bytes`. */
static void move_piece(const DLTensor *tensor, bool gathers, int64_t offset_bytes, char *piece, int64_t bytes)
{
    int64_t element_bytes = tensor->dtype.bits / 8;
    int64_t columns = tensor->shape[tensor->ndim - 1];
    int64_t column_bytes = tensor->strides[tensor->ndim - 1] * element_bytes;
    for (int64_t done = 0; done < bytes;) {
        int64_t index = (offset_bytes + done) / element_bytes;
        int64_t count = size_min(columns - index % columns, (bytes - done) / element_bytes);
        char *first = element_at(tensor, index);
        for (int64_t i = 0; i < count; i++, done += element_bytes) {
            char *element = first + i * column_bytes;
            memcpy(gathers ? piece + done : element, gathers ? element : piece + done, (size_t)element_bytes);
        }
    }
}

static trainrt_status copy_strided(trainrt_trainer *trainer, const trainrt_tensor_report *ours,
                                   const DLTensor *theirs, bool writes, trainrt_error *error)
{
    /* Ids go in one piece, so that none is written if one is refused. */
    int64_t piece_bytes = ours->dtype == TRAINRT_I32 ? ours->bytes : size_min(ours->bytes, PIECE_BYTES);
    char *piece = NEW_ARRAY(char, piece_bytes);
    trainrt_status status = piece != NULL ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
    for (int64_t offset = 0; offset < ours->bytes && status == TRAINRT_OK; offset += piece_bytes) {
        int64_t bytes = size_min(piece_bytes, ours->bytes - offset);
        if (writes) {
            move_piece(theirs, true, offset, piece, bytes);
        }
        status = writes ? trainrt_trainer_write(trainer, ours->name, offset, piece, bytes, error)
                        : trainrt_trainer_read(trainer, ours->name, offset, piece, bytes, error);
        if (!writes && status == TRAINRT_OK) {
            move_piece(theirs, false, offset, piece, bytes);
        }
    }
    memory_free(piece);
    return status;
}

static trainrt_status copy(trainrt_trainer *trainer, const char *name, const DLTensor *theirs, bool writes,
                           trainrt_error *error)
{
    trainrt_tensor_report ours = {.size = sizeof ours};
    TRY(trainrt_trainer_find(trainer, name, &ours, error));
    tensor_type type = type_of(&ours);
    if (check_tensor(theirs, &type, error) != TRAINRT_OK) {
        error_add_context(error, "the array for \"%s\"", name);
        return TRAINRT_INVALID;
    }
    if (!is_dense(theirs)) {
        return copy_strided(trainer, &ours, theirs, writes, error);
    }
    char *data = (char *)theirs->data + theirs->byte_offset;
    return writes ? trainrt_trainer_write(trainer, name, 0, data, ours.bytes, error)
                  : trainrt_trainer_read(trainer, name, 0, data, ours.bytes, error);
}

trainrt_status trainrt_trainer_write_dlpack(trainrt_trainer *trainer, const char *name,
                                            const DLTensor *source, trainrt_error *error)
{
    REQUIRE_ARGUMENT(source, error);
    return copy(trainer, name, source, true, error);
}

trainrt_status trainrt_trainer_read_dlpack(trainrt_trainer *trainer, const char *name,
                                           const DLTensor *destination, trainrt_error *error)
{
    REQUIRE_ARGUMENT(destination, error);
    return copy(trainer, name, destination, false, error);
}

typedef struct stride_list {
    struct stride_list *next;
    int64_t strides[TRAINRT_MAX_RANK];
} stride_list;

/* Since DLPack 1.2 a dense tensor must have strides too, and neither a DLTensor nor an operand has room for
 * them. So each distinct set is kept for the life of the process. NULL if memory is short. */
static int64_t *interned_strides(const trainrt_shape *shape)
{
    static stride_list *_Atomic known;
    stride_list wanted = {.next = known};
    int64_t stride = 1;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        wanted.strides[axis] = stride;
        stride *= shape->dims[axis];
    }
    for (stride_list *each = wanted.next; each != NULL; each = each->next) {
        if (memcmp(each->strides, wanted.strides, sizeof wanted.strides) == 0) {
            return each->strides;
        }
    }
    stride_list *added = memory_duplicate(&wanted, 1, sizeof wanted);
    if (added == NULL) {
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&known, &added->next, added)) {
    }
    return added->strides;
}

trainrt_status trainrt_operand_dlpack(const trainrt_op_call *call, const trainrt_operand *operand,
                                      DLTensor *view, trainrt_error *error)
{
    REQUIRE_ARGUMENT(call, error);
    REQUIRE_ARGUMENT(operand, error);
    REQUIRE_ARGUMENT(view, error);
    if (operand->data == NULL || !dtype_exists(operand->dtype) ||
        (unsigned)operand->shape.rank > TRAINRT_MAX_RANK) {
        return FAIL(error, TRAINRT_INVALID, "only the operands of a kernel have data");
    }
    int64_t *strides = interned_strides(&operand->shape);
    if (strides == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *view = (DLTensor){.data = operand->data,
                       .device = call->gpu >= 0 ? (DLDevice){kDLCUDA, call->gpu} : (DLDevice){kDLCPU, 0},
                       .ndim = operand->shape.rank,
                       .dtype = dlpack_type(operand->dtype),
                       .shape = (int64_t *)operand->shape.dims,
                       .strides = strides};
    return TRAINRT_OK;
}
