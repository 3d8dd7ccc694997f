trainrt_test(kernels_by_hand SOURCES by_hand.c LIBRARIES trainrt_ops_ref)
trainrt_test(kernels_catalog SOURCES catalog.c LIBRARIES runtime_test_support trainrt_runtime)
trainrt_test(kernels_dtypes SOURCES dtypes.c)
trainrt_test(kernels_gradients SOURCES gradients.c LIBRARIES runtime_test_support trainrt_runtime trainrt_conformance)
trainrt_test(kernels_harness SOURCES harness.c LIBRARIES trainrt_conformance trainrt_ops_ref)
trainrt_test(kernels_stored SOURCES stored.c LIBRARIES runtime_test_support trainrt_runtime)
trainrt_test(kernels_narrow_state SOURCES narrow_state.c LIBRARIES trainrt_devices trainrt_ops_ref)
trainrt_test(kernels_table SOURCES table.c LIBRARIES trainrt_conformance trainrt_devices ARGUMENTS "table:*")

if(TRAINRT_CPU)
  find_package(OpenMP REQUIRED COMPONENTS C)
  trainrt_test(kernels_cpu SOURCES cpu.c LIBRARIES trainrt_ops_cpu OpenMP::OpenMP_C)
  trainrt_test(kernels_cpu_attention SOURCES cpu_attention.c LIBRARIES trainrt_ops_cpu trainrt_ops_ref)

  # Every shape through oneDNN, even those that it is never given by default. The cap makes this the same test on
  # every processor; "table: cpu" runs what the processor really gets.
  add_test(NAME kernels_onednn COMMAND test_kernels_table "forced:*")
  set_tests_properties(kernels_onednn PROPERTIES ENVIRONMENT "OMP_WAIT_POLICY=passive;ONEDNN_MAX_CPU_ISA=AVX2")

  add_executable(bench_kernels EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/kernels.c)
  target_link_libraries(bench_kernels PRIVATE trainrt_ops_cpu)
endif()
