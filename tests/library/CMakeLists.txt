add_library(library_test_support STATIC sample_ops.c toy_step.c)
target_link_libraries(library_test_support PUBLIC runtime_test_support)

foreach(name custom_ops custom_misuse dlpack embedding fork runner shortage)
  trainrt_test(library_${name} SOURCES ${name}.c LIBRARIES library_test_support trainrt_runtime)
endforeach()
target_link_libraries(test_library_shortage PRIVATE test_linked_injector)
