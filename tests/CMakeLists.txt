pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(test_support STATIC support/testing.c)
target_link_libraries(test_support PUBLIC trainrt_base PkgConfig::CMOCKA)

add_library(test_allocations OBJECT support/allocations.c)
target_link_libraries(test_allocations PUBLIC trainrt_base)
target_link_options(test_allocations INTERFACE
                    LINKER:--wrap=memory_allocate,--wrap=memory_duplicate,--wrap=memory_reserve,--wrap=memory_free)

# trainrt_test(NAME SOURCES files... LIBRARIES targets... [ARGUMENTS words...]) builds a CMocka program and
# gives it to CTest.
function(trainrt_test name)
  cmake_parse_arguments(TEST "" "" "SOURCES;LIBRARIES;ARGUMENTS" ${ARGN})
  add_executable(test_${name} ${TEST_SOURCES})
  target_link_libraries(test_${name} PRIVATE test_support ${TEST_LIBRARIES})
  add_test(NAME ${name} COMMAND test_${name} ${TEST_ARGUMENTS})
  # Tests run side by side, where OpenMP threads that spin would starve each other.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive TIMEOUT 900)
endfunction()

add_subdirectory(base)
add_subdirectory(planner)
add_subdirectory(kernels)
add_subdirectory(runtime)
add_subdirectory(library)
add_subdirectory(abi)
add_subdirectory(python)
add_subdirectory(models)
add_subdirectory(data)
add_subdirectory(tokenizer)
add_subdirectory(fuzz)
add_subdirectory(cli)
add_subdirectory(job)
add_subdirectory(images)
add_subdirectory(releases)
add_subdirectory(pitfalls)
add_subdirectory(threads)
add_subdirectory(large)
add_subdirectory(faults)
if(TRAINRT_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
