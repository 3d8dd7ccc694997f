# It takes 12 GiB of RAM, 9 GiB of disk and minutes, so it runs only by `ctest -C Large -R large`.
if(TRAINRT_CPU)
  add_executable(test_large large.c)
  target_link_libraries(test_large PRIVATE runtime_test_support trainrt_runtime)
  add_test(NAME large CONFIGURATIONS Large COMMAND test_large)
  set_tests_properties(large PROPERTIES RUN_SERIAL ON TIMEOUT 3600)
endif()
