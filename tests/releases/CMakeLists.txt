trainrt_test(releases SOURCES releases.c LIBRARIES test_program)
target_compile_definitions(test_releases PRIVATE RELEASES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
