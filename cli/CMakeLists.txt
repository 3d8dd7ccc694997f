# Apart from the program, so that tests can link it.
file(GLOB output_sources CONFIGURE_DEPENDS output/*.c)
add_library(trainrt_cli_output STATIC ${output_sources})
target_link_libraries(trainrt_cli_output PUBLIC trainrt_base)

file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c flags/*.c)
add_executable(trainrt_cli ${sources})
target_link_libraries(trainrt_cli PRIVATE trainrt_cli_output trainrt_library)
set_target_properties(trainrt_cli PROPERTIES OUTPUT_NAME trainrt RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(manual)
