pkg_check_modules(CLI_JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(test_program STATIC program.c)
target_link_libraries(test_program PUBLIC test_samples PkgConfig::CLI_JANSSON)
target_compile_definitions(test_program PRIVATE PROGRAM_PATH="$<TARGET_FILE:trainrt_cli>")
target_compile_definitions(test_program PUBLIC HAS_CPU_DEVICE=$<BOOL:${TRAINRT_CPU}>)
if(TRAINRT_SANITIZE)
  target_compile_definitions(test_program PUBLIC IS_SANITIZED)
endif()
add_dependencies(test_program trainrt_cli)

trainrt_test(cli_usage SOURCES usage.c LIBRARIES test_program)
trainrt_test(cli_train SOURCES train.c LIBRARIES test_program)
trainrt_test(cli_tune SOURCES tune.c LIBRARIES test_program)
trainrt_test(cli_resume SOURCES resume.c LIBRARIES test_program)
trainrt_test(cli_plan SOURCES plan.c LIBRARIES test_program)
trainrt_test(cli_same_bits SOURCES same_bits.c LIBRARIES test_program)
trainrt_test(cli_event SOURCES event.c ${PROJECT_SOURCE_DIR}/cli/event.c ${PROJECT_SOURCE_DIR}/cli/output.c
             LIBRARIES test_program)
