add_subdirectory(devices)
add_subdirectory(check/conformance)
add_subdirectory(check)

pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# Objects, so that the shared library gets every public function and tests can reach the private ones.
add_library(trainrt_runtime OBJECT
  trainer/checkpoint.c trainer/checkpoint_file.c execute/custom_kernel.c trainer/dlpack.c execute/runner.c ../planner/trace_builder.c
  execute/compile.c execute/executor.c trainer/initializers.c execute/layout.c ../planner/plan_api.c trainer/profiler.c ../planner/request.c trainer/learning_rate.c trainer/state.c trainer/trainer.c
  trainer/memory.c trainer/plans.c trainer/steps.c trainer/tensors.c execute/waits.c)
target_compile_definitions(trainrt_runtime PRIVATE TRAINRT_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(trainrt_runtime PUBLIC trainrt_devices trainrt_ops trainrt_planner PkgConfig::XXHASH)
target_include_directories(trainrt_runtime SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})
add_subdirectory(estimate)

add_library(trainrt_library SHARED)
target_link_libraries(trainrt_library PRIVATE trainrt_check trainrt_runtime)
target_include_directories(trainrt_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(trainrt_library PROPERTIES
  OUTPUT_NAME trainrt LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_source_files_properties(trainer/initializers.c PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-ffp-contract=off")
