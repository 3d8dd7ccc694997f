add_subdirectory(devices)
add_subdirectory(conformance)
add_subdirectory(check)

pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# Objects, so that the shared library gets every public function and tests can reach the private ones.
add_library(trainrt_runtime OBJECT
  checkpoint.c checkpoint_file.c custom_kernel.c dlpack.c runner.c trace_builder.c
  compile.c executor.c first_values.c layout.c plan_api.c profiler.c request.c schedule.c state.c trainer.c
  trainer_memory.c trainer_plans.c trainer_steps.c trainer_tensors.c waits.c)
target_compile_definitions(trainrt_runtime PRIVATE TRAINRT_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(trainrt_runtime PUBLIC trainrt_devices trainrt_ops trainrt_planner PkgConfig::XXHASH)
target_include_directories(trainrt_runtime SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})
add_subdirectory(study)

add_library(trainrt_library SHARED)
target_link_libraries(trainrt_library PRIVATE trainrt_check trainrt_runtime)
target_include_directories(trainrt_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(trainrt_library PROPERTIES
  OUTPUT_NAME trainrt LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_source_files_properties(first_values.c PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-ffp-contract=off")
