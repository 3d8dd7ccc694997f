/* The libraries' handles, and the way from an op's name to its kernel. */
#include "ops/kernels/cuda/context.h"

#include "base/memory.h"
#include "ops/kernels/cuda/dnn.h"
#include "ops/kernels/cuda/matmul.h"

/* The build writes this list. */
extern const op_kernel *const cuda_families[];

const op_kernel *cuda_find_kernel(const char *op)
{
    return kernel_find(cuda_families, op);
}

trainrt_status cuda_check(cudaError_t result, const char *action, trainrt_error *error)
{
    if (result == cudaSuccess) {
        return TRAINRT_OK;
    }
    /* The runtime remembers a failure, and a library that looks after its own launch would take the blame. */
    (void)cudaGetLastError();
    trainrt_status status =
        result == cudaErrorMemoryAllocation ? TRAINRT_OUT_OF_MEMORY : TRAINRT_DEVICE_ERROR;
    error_set(error, status, "cannot %s: %s (CUDA error %d)", action, cudaGetErrorString(result),
              (int)result);
    return status;
}

static trainrt_status start_libraries(cuda_context *context, trainrt_error *error)
{
    cublasLtHandle_t cublas;
    TRY(cublas_check(cublasLtCreate(&cublas), "start cuBLAS", error));
    context->cublas = cublas;

    cudnnHandle_t cudnn;
    TRY(dnn_check(cudnnCreate(&cudnn), "start cuDNN", error));
    context->cudnn = cudnn;
    return dnn_check(cudnnSetStream(cudnn, context->settings.stream), "give cuDNN its stream", error);
}

trainrt_status cuda_context_create(const cuda_settings *settings, cuda_context **context,
                                   trainrt_error *error)
{
    cuda_context *self = NEW(cuda_context);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->settings = *settings;
    trainrt_status status = start_libraries(self, error);
    if (status != TRAINRT_OK) {
        cuda_context_destroy(self);
        return status;
    }
    *context = self;
    return TRAINRT_OK;
}

void cuda_context_destroy(cuda_context *context)
{
    if (context == NULL) {
        return;
    }
    if (context->cudnn != NULL) {
        (void)cudnnDestroy(context->cudnn);
    }
    if (context->cublas != NULL) {
        (void)cublasLtDestroy(context->cublas);
    }
    memory_free(context->verdicts);
    memory_free(context);
}

trainrt_status cuda_begin_preparing(const cuda_context *context, trainrt_error *error)
{
    return cuda_check(cudaSetDevice(context->settings.ordinal), "select the GPU", error);
}

trainrt_status cuda_end_preparing(const cuda_context *context, trainrt_error *error)
{
    return context->settings.measure_memory(context->settings.owner, error);
}

void cuda_log(const cuda_context *context, trainrt_log_level level, const char *format, ...)
{
    if (context->settings.log == NULL) {
        return;
    }
    trainrt_error sentence;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&sentence, TRAINRT_OK, format, arguments);
    va_end(arguments);
    context->settings.log(context->settings.log_context, level, sentence.message);
}
