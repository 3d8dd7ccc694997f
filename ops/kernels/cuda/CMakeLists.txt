# The host code and the kernels are object libraries, so that the tests can link the same host code, and the
# same kernel sources, against the emulated GPU.
add_library(trainrt_ops_cuda OBJECT attention.c attention_fused.c attention_plain.c attention_verify.c context.c
  convolution.c dnn_engine.c dnn_graph.c linear.c matmul.c)
target_link_libraries(trainrt_ops_cuda PUBLIC trainrt_base trainrt_cuda_headers)

file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)
add_library(trainrt_cuda_kernels OBJECT ${kernel_sources})
target_link_libraries(trainrt_cuda_kernels PUBLIC trainrt_base trainrt_cuda_headers)
trainrt_compile_for_gpus(trainrt_cuda_kernels)
