trainrt_test(kernels_by_hand SOURCES by_hand.c LIBRARIES trainrt_ops_ref)
trainrt_test(kernels_harness SOURCES harness.c LIBRARIES trainrt_conformance trainrt_ops_ref)
trainrt_test(kernels_table SOURCES table.c LIBRARIES trainrt_conformance trainrt_devices)

if(TRAINRT_CPU)
  find_package(OpenMP REQUIRED COMPONENTS C)
  trainrt_test(kernels_cpu SOURCES cpu.c LIBRARIES trainrt_ops_cpu OpenMP::OpenMP_C)

  add_executable(bench_kernels EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/kernels.c)
  target_link_libraries(bench_kernels PRIVATE trainrt_ops_cpu)
endif()
