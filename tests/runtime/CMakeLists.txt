add_library(runtime_test_support STATIC random_network.c support.c)
target_link_libraries(runtime_test_support PUBLIC test_support trainrt_devices)

foreach(name devices first_values gradients migration misuse profiling same_bits study updates)
  trainrt_test(runtime_${name} SOURCES ${name}.c LIBRARIES runtime_test_support trainrt_runtime)
endforeach()

trainrt_test(runtime_checkpoint SOURCES checkpoint.c LIBRARIES runtime_test_support trainrt_runtime)
target_link_options(test_runtime_checkpoint PRIVATE
                    LINKER:--wrap=memory_allocate,--wrap=memory_allocate_aligned
                    LINKER:--wrap=file_read_at,--wrap=file_write_at,--wrap=fsync,--wrap=rename)
