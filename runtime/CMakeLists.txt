add_subdirectory(devices)
add_subdirectory(check/conformance)
add_subdirectory(check)

pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# Objects, so that the shared library gets every public function and tests can reach the private ones.
file(GLOB sources CONFIGURE_DEPENDS checkpoint/*.c estimate/*.c execute/*.c trainer/*.c trainer/state/*.c)
add_library(trainrt_runtime OBJECT ${sources})
target_sources(trainrt_runtime INTERFACE $<TARGET_OBJECTS:trainrt_planner_api>)
target_link_libraries(trainrt_runtime PUBLIC trainrt_devices trainrt_ops trainrt_planner PkgConfig::XXHASH)
target_include_directories(trainrt_runtime SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})

add_library(trainrt_library SHARED)
target_link_libraries(trainrt_library PRIVATE trainrt_check trainrt_runtime)
target_include_directories(trainrt_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(trainrt_library PROPERTIES
  OUTPUT_NAME trainrt LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_source_files_properties(trainer/state/initializers.c PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-ffp-contract=off")
