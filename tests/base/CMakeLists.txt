trainrt_test(base SOURCES base.c)
