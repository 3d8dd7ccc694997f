trainrt_test(base SOURCES base.c)
trainrt_test(base_limits SOURCES limits.c)
trainrt_test(base_json SOURCES json.c LIBRARIES test_allocations)
