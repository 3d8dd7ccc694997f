# scripts/test-threads builds the target thread_tests under ThreadSanitizer, and runs the tests named threads_*.
trainrt_test(threads_loader SOURCES loader.c LIBRARIES test_samples)
trainrt_test(threads_queues SOURCES queues.c LIBRARIES trainrt_runtime)
trainrt_test(threads_swap_file SOURCES swap_file.c LIBRARIES trainrt_devices)
add_custom_target(thread_tests DEPENDS test_threads_loader test_threads_queues test_threads_swap_file)

if(TRAINRT_CPU)
  trainrt_test(threads_trainer SOURCES trainer.c LIBRARIES runtime_test_support trainrt_runtime)
  target_link_options(test_threads_trainer PRIVATE LINKER:--wrap=file_read_at,--wrap=file_write_at)
  add_dependencies(thread_tests test_threads_trainer)
endif()
