# The emulated GPU. It is linked into whatever runs on it, and exports none of CUDA's names.
add_library(gpu_emulator STATIC arithmetic.c cublas.c cudnn_descriptors.c cudnn_execute.c cudnn_operations.c
  fiber.c gpus.c graphs.c memory.c state.c streams.c threads.c)
target_link_libraries(gpu_emulator PUBLIC trainrt_base trainrt_cuda_headers ${CMAKE_DL_LIBS})
target_compile_definitions(gpu_emulator PRIVATE CUDNN_PATH="${CUDNN_LIBRARY}" DRIVER_STUB_PATH="${CUDA_DRIVER_STUB}"
  H100_JSON_PATH="${CMAKE_CURRENT_SOURCE_DIR}/h100.json")
set_source_files_properties(arithmetic.c PROPERTIES COMPILE_OPTIONS -O3)
