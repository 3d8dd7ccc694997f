trainrt_test(base SOURCES base.c)
trainrt_test(base_limits SOURCES limits.c)
