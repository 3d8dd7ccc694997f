pkg_check_modules(CLI_JANSSON REQUIRED IMPORTED_TARGET jansson)

add_executable(trainrt_cli
  arguments.c commands.c event.c flags.c help.c job.c main.c output.c overview.c process.c progress.c run.c
  save.c suggest.c values.c
  check.c models.c plan.c profile.c train.c verify.c)
target_link_libraries(trainrt_cli PRIVATE trainrt_models trainrt_data trainrt_library PkgConfig::CLI_JANSSON)
set_target_properties(trainrt_cli PROPERTIES OUTPUT_NAME trainrt RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
