find_library(CUDA_DRIVER_STUB cuda PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs ${CUDAToolkit_LIBRARY_ROOT}/lib64/stubs
  NO_DEFAULT_PATH)
if(NOT CUDA_DRIVER_STUB)
  message(FATAL_ERROR "The emulated GPU needs the toolkit's stubs/libcuda.so; set CUDA_DRIVER_STUB")
endif()
add_subdirectory(emulator)

# Compiles .cu files with the host's C++ compiler, to run on the emulated GPU.
function(add_emulated_kernels target)
  add_library(${target} OBJECT ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_link_libraries(${target} PUBLIC gpu_emulator)
  set_target_properties(${target} PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1> -fno-exceptions -fno-rtti -fno-strict-aliasing
    -include ${CMAKE_CURRENT_SOURCE_DIR}/emulator/prelude.hpp
    -Wall -Wextra -Wconversion -Wno-sign-conversion -Wshadow -Wno-unknown-pragmas $<$<BOOL:${TRAINRT_WERROR}>:-Werror>)
endfunction()

get_target_property(kernel_sources trainrt_cuda_kernels SOURCES)
add_emulated_kernels(emulated_kernels ${kernel_sources})
add_emulated_kernels(planted_kernels planted.cu)
add_emulated_kernels(foreign_kernels foreign.cu)

# The back end once more, from the same sources. TRAINRT_CUDA_MODULE puts it in the real one's place.
add_library(trainrt_cuda_emulated SHARED emulator/host_allocation.c)
target_link_libraries(trainrt_cuda_emulated PRIVATE trainrt_device_cuda trainrt_cuda_driver trainrt_ops_cuda
  emulated_kernels foreign_kernels trainrt_devices)
target_link_options(trainrt_cuda_emulated PRIVATE
  LINKER:--as-needed,--wrap=memory_allocate,--wrap=memory_reserve
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/emulator/exports.map)
set_target_properties(trainrt_cuda_emulated PROPERTIES OUTPUT_NAME trainrt-cuda-emulated)

add_library(trainrt_cuda_emulated_gate MODULE ${PROJECT_SOURCE_DIR}/runtime/devices/cuda/gate.c)
target_link_libraries(trainrt_cuda_emulated_gate PRIVATE trainrt_cuda_driver gpu_emulator)
target_compile_definitions(trainrt_cuda_emulated_gate PRIVATE BACK_END="$<TARGET_FILE_NAME:trainrt_cuda_emulated>")
target_link_options(trainrt_cuda_emulated_gate PRIVATE LINKER:--exclude-libs,ALL)

add_library(cuda_test_support STATIC support.c)
target_link_libraries(cuda_test_support PUBLIC test_support trainrt_devices trainrt_conformance trainrt_cuda_emulated)
target_compile_definitions(cuda_test_support PUBLIC EMULATED_MODULE="$<TARGET_FILE:trainrt_cuda_emulated>")

function(cuda_test name)
  trainrt_test(cuda_${name} SOURCES ${name}.c LIBRARIES ${ARGN})
  set_tests_properties(cuda_${name} PROPERTIES LABELS cuda)
  add_dependencies(cuda_tests test_cuda_${name})
endfunction()

add_custom_target(cuda_tests)
cuda_test(strictness planted_kernels)
foreach(name attention attention_masks custom_ops device device_faults ops same_bits)
  cuda_test(${name} cuda_test_support runtime_test_support trainrt_runtime)
endforeach()
add_dependencies(test_cuda_device trainrt_cuda trainrt_cuda_emulated_gate)
target_compile_definitions(test_cuda_device PRIVATE REAL_GATE="$<TARGET_FILE:trainrt_cuda>"
  REAL_BACK_END="$<TARGET_FILE:trainrt_cuda_back_end>" EMULATED_GATE="$<TARGET_FILE:trainrt_cuda_emulated_gate>")
cuda_test(trainer_faults cuda_test_support test_life trainrt_runtime)
cuda_test(tiers cuda_test_support test_tiered trainrt_runtime)
cuda_test(disk_faults cuda_test_support test_faulty_program)
cuda_test(check cuda_test_support test_program trainrt_library)
foreach(name engines models)
  cuda_test(${name} cuda_test_support trainrt_models trainrt_library)
endforeach()

# The longest tests start first, so that no core waits for them at the end.
set_tests_properties(cuda_models cuda_check PROPERTIES COST 100)
