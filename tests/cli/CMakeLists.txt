pkg_check_modules(CLI_JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(test_program STATIC program.c)
target_link_libraries(test_program PUBLIC test_samples PkgConfig::CLI_JANSSON)
target_compile_definitions(test_program PUBLIC PROGRAM_PATH="$<TARGET_FILE:trainrt_cli>")
target_compile_definitions(test_program PUBLIC HAS_CPU_DEVICE=$<BOOL:${TRAINRT_CPU}>)
if(TRAINRT_SANITIZE)
  target_compile_definitions(test_program PUBLIC IS_SANITIZED)
endif()
add_dependencies(test_program trainrt_cli)

trainrt_test(cli_usage SOURCES usage.c LIBRARIES test_program)
trainrt_test(cli_train SOURCES train.c LIBRARIES test_program)
trainrt_test(cli_tune SOURCES tune.c LIBRARIES test_program)
trainrt_test(cli_resume SOURCES resume.c LIBRARIES test_program)
trainrt_test(cli_defaults SOURCES defaults.c LIBRARIES test_program)
trainrt_test(cli_inputs SOURCES inputs.c LIBRARIES test_program)
trainrt_test(cli_safety SOURCES safety.c LIBRARIES test_program)
trainrt_test(cli_files SOURCES files.c LIBRARIES test_program)
trainrt_test(cli_advice SOURCES advice.c LIBRARIES test_program)
trainrt_test(cli_plan SOURCES plan.c LIBRARIES test_program)
trainrt_test(cli_disk SOURCES disk.c LIBRARIES test_program)
trainrt_test(cli_same_bits SOURCES same_bits.c LIBRARIES test_program)
trainrt_test(cli_dtypes SOURCES dtypes.c LIBRARIES test_program)
trainrt_test(cli_event SOURCES event.c ${PROJECT_SOURCE_DIR}/job/events/fields.c
             LIBRARIES test_program trainrt_cli_output)
trainrt_test(cli_studies SOURCES studies.c LIBRARIES test_program)

# The meter asks for NVIDIA's libraries by name, and so finds these, which the test has already loaded.
function(add_mock name library)
  add_library(test_mock_${name} SHARED mock_${name}.c)
  target_include_directories(test_mock_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(test_mock_${name} PROPERTIES
    OUTPUT_NAME ${library} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mocks)
endfunction()

add_mock(nvml nvidia-ml)
add_mock(cuda cuda)
target_link_libraries(test_mock_cuda PUBLIC test_mock_nvml)
trainrt_test(cli_meter SOURCES meter.c
             LIBRARIES trainrt_study trainrt_job trainrt_check trainrt_runtime test_mock_cuda)
target_link_options(test_cli_meter PRIVATE LINKER:--no-as-needed)
