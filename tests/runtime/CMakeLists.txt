add_library(runtime_test_support STATIC forms.c random_network.c support.c)
target_link_libraries(runtime_test_support PUBLIC test_support trainrt_devices)

foreach(name attention base estimates groups initializers migration misuse profiling resolve same_bits updates)
  trainrt_test(runtime_${name} SOURCES ${name}.c LIBRARIES runtime_test_support trainrt_runtime)
endforeach()

trainrt_test(runtime_checkpoint SOURCES checkpoint.c LIBRARIES runtime_test_support test_linked_injector trainrt_runtime)
trainrt_test(runtime_narrow_state SOURCES narrow_state.c LIBRARIES runtime_test_support trainrt_runtime)

add_library(test_tiered STATIC tiered.c)
target_link_libraries(test_tiered PUBLIC runtime_test_support)
foreach(name devices disk tiers)
  trainrt_test(runtime_${name} SOURCES ${name}.c LIBRARIES test_tiered trainrt_runtime)
endforeach()
