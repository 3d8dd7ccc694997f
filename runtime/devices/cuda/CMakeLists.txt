add_library(trainrt_cuda_driver OBJECT driver.c)
target_link_libraries(trainrt_cuda_driver PUBLIC trainrt_base trainrt_cuda_headers ${CMAKE_DL_LIBS})

add_library(trainrt_device_cuda OBJECT card.c device.c disk.c pinned.c tasks.c)
target_link_libraries(trainrt_device_cuda PUBLIC trainrt_base trainrt_cuda_headers)
target_compile_definitions(trainrt_device_cuda PRIVATE OLDEST_CAPABILITY=${TRAINRT_CUDA_OLDEST})

add_library(trainrt_cuda_back_end MODULE)
target_link_libraries(trainrt_cuda_back_end PRIVATE trainrt_device_cuda trainrt_ops_cuda trainrt_cuda_kernels
  trainrt_devices CUDA::cublasLt ${CUDNN_LIBRARY})
set_target_properties(trainrt_cuda_back_end PROPERTIES OUTPUT_NAME trainrt-cuda-back-end LINKER_LANGUAGE CXX)

# The module that libtrainrt.so loads from its own folder.
add_library(trainrt_cuda MODULE gate.c)
target_compile_definitions(trainrt_cuda PRIVATE BACK_END="$<TARGET_FILE_NAME:trainrt_cuda_back_end>")
set_target_properties(trainrt_cuda PROPERTIES OUTPUT_NAME trainrt-cuda)
add_dependencies(trainrt_cuda trainrt_cuda_back_end)

foreach(module trainrt_cuda trainrt_cuda_back_end)
  target_link_libraries(${module} PRIVATE trainrt_cuda_driver CUDA::cudart)
  target_link_options(${module} PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  set_target_properties(${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
