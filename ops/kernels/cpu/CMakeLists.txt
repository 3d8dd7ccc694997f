find_package(OpenMP REQUIRED COMPONENTS C)

add_library(trainrt_ops_cpu STATIC context.c kernels.c onednn.c onednn_build.c threads.c)
target_include_directories(trainrt_ops_cpu SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(trainrt_ops_cpu PUBLIC trainrt_base PRIVATE trainrt_ops_ref OpenMP::OpenMP_C ${DNNL_LIBRARY})

file(GLOB_RECURSE vector_sources CONFIGURE_DEPENDS vector/*.c)
trainrt_list_definitions(families.c "const cpu_op" "PER_VARIANT(cpu_families)" ops/kernels/cpu/vector/vector.h
  ${vector_sources})

add_custom_target(trainrt_cpu_families DEPENDS families.c) # so that the variants do not each write it

# Compiles vector/ for one instruction set. Nothing else may use its flags: the binary must start anywhere.
function(add_cpu_variant name lanes)
  add_library(trainrt_ops_cpu_${name} OBJECT ${vector_sources} families.c)
  add_dependencies(trainrt_ops_cpu_${name} trainrt_cpu_families)
  target_compile_definitions(trainrt_ops_cpu_${name} PRIVATE CPU_VARIANT=${name} LANES=${lanes})
  target_compile_options(trainrt_ops_cpu_${name} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(trainrt_ops_cpu_${name} PRIVATE trainrt_base)
  target_sources(trainrt_ops_cpu PRIVATE $<TARGET_OBJECTS:trainrt_ops_cpu_${name}>)
endfunction()

add_cpu_variant(baseline 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_cpu_variant(avx2 8 -mavx2 -mfma -mf16c -mtune=haswell)
  set(avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mtune=skylake-avx512)
  add_cpu_variant(avx512 16 ${avx512_flags})
  add_cpu_variant(avx512_bf16 16 ${avx512_flags} -mavx512bf16)
endif()
