trainrt_test(planner_trace SOURCES trace.c LIBRARIES trainrt_planner)
