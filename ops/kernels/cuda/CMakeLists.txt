# The host code and the kernels are object libraries, so that the tests can link the same host code, and the
# same kernel sources, against the emulated GPU.
file(GLOB host_sources CONFIGURE_DEPENDS *.c attention/*.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu attention/*.cu)
trainrt_list_definitions(families.c "const op_kernel" cuda_families ops/kernels/kernel.h ${host_sources} ${kernel_sources})

add_library(trainrt_ops_cuda OBJECT ${host_sources} families.c)
target_link_libraries(trainrt_ops_cuda PUBLIC trainrt_base trainrt_cuda_headers)

add_library(trainrt_cuda_kernels OBJECT ${kernel_sources})
target_link_libraries(trainrt_cuda_kernels PUBLIC trainrt_base trainrt_cuda_headers)
trainrt_compile_for_gpus(trainrt_cuda_kernels)
