# Looks for the CUDA Toolkit and cuDNN, and sets TRAINRT_CUDA_FOUND if the cuda device can be built.
set(TRAINRT_CUDA_FOUND OFF)
if(NOT TRAINRT_CUDA)
  return()
endif()

set(TRAINRT_CUDA_ARCHITECTURES "80;86;89;90" CACHE STRING "Compute capabilities to build for, the oldest first")

find_package(CUDAToolkit 12.0 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublasLt)
  message(STATUS "The cuda device is left out: no CUDA Toolkit 12 or later with cuBLAS (set CUDAToolkit_ROOT)")
  return()
endif()

# cudnn_graph.h came with cuDNN 9.
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDNN_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "The cuda device is left out: no cuDNN 9 (set CUDNN_ROOT)")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
list(GET TRAINRT_CUDA_ARCHITECTURES 0 TRAINRT_CUDA_OLDEST)
set(CMAKE_CUDA_ARCHITECTURES ${TRAINRT_CUDA_OLDEST})
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CXX)
enable_language(CUDA)
set(TRAINRT_CUDA_FOUND ON)
message(STATUS "The cuda device is built with CUDA ${CUDAToolkit_VERSION} for ${TRAINRT_CUDA_ARCHITECTURES}")

add_library(trainrt_cuda_headers INTERFACE)
target_include_directories(trainrt_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})

# The kernels use nothing newer than the oldest architecture, so they are compiled once, to its PTX. That is
# assembled for each architecture, and kept for the driver to assemble on later cards.
function(trainrt_compile_for_gpus target)
  # The options are replaced and not added to, as nvcc takes neither the C warnings nor the sanitizers.
  set(options -Xcompiler=-fvisibility=hidden,-fno-exceptions)
  list(TRANSFORM TRAINRT_CUDA_ARCHITECTURES PREPEND sm_ OUTPUT_VARIABLE codes)
  list(JOIN codes "," codes)
  set(ptx compute_${TRAINRT_CUDA_OLDEST})
  list(APPEND options --gpu-architecture=${ptx} --gpu-code=${codes},${ptx})
  list(APPEND options -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  if(TRAINRT_WERROR)
    list(APPEND options -Werror=all-warnings)
  endif()
  set_target_properties(${target} PROPERTIES
    COMPILE_OPTIONS "${options}" CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 CUDA_STANDARD_REQUIRED ON)
endfunction()
