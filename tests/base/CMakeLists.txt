trainrt_test(base SOURCES base.c)
trainrt_test(base_limits SOURCES limits.c)

add_library(test_jansson_faults STATIC jansson_faults.c)
target_link_libraries(test_jansson_faults PUBLIC trainrt_base)
trainrt_test(base_json SOURCES json.c LIBRARIES test_allocations test_jansson_faults)
