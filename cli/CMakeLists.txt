pkg_check_modules(CLI_JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(CLI_XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# Apart from the program, so that tests can link it.
add_library(trainrt_cli_output STATIC event.c output.c)
target_link_libraries(trainrt_cli_output PUBLIC trainrt_base m)

add_executable(trainrt_cli
  arguments.c commands.c flags.c help.c main.c process.c suggest.c values.c
  metrics.c overview.c progress.c
  batches.c job.c labels.c run.c sources.c
  export.c files.c keeper.c out_folder.c record.c save.c
  check.c eval.c models.c plan.c profile.c train.c verify.c)
target_link_libraries(trainrt_cli PRIVATE trainrt_cli_output trainrt_models trainrt_data trainrt_library
                                          PkgConfig::CLI_JANSSON PkgConfig::CLI_XXHASH)
set_target_properties(trainrt_cli PROPERTIES OUTPUT_NAME trainrt RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(manual)
