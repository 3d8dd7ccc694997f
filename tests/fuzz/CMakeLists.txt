find_package(ZLIB REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# The targets, and libFuzzer's way into them. Every build compiles them, so that they are linted and cannot rot.
add_library(fuzz_targets STATIC bundle.c checkpoints.c data.c models.c options.c plans.c targets.c)
target_link_libraries(fuzz_targets PUBLIC trainrt_models trainrt_library trainrt_data PRIVATE PkgConfig::XXHASH ZLIB::ZLIB)
add_library(fuzz_entry OBJECT entry.c mutate.c)
target_link_libraries(fuzz_entry PUBLIC fuzz_targets)

trainrt_test(fuzz_replay SOURCES replay.c seeds.c LIBRARIES fuzz_targets test_samples test_model_support)
target_compile_definitions(test_fuzz_replay PRIVATE FUZZ_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
trainrt_test(limits SOURCES limits.c LIBRARIES test_samples trainrt_models trainrt_library)
if(TRAINRT_SANITIZE)
  target_compile_definitions(test_limits PRIVATE IS_SANITIZED)
endif()

if(TRAINRT_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
