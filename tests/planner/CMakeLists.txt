add_library(planner_test_traces STATIC traces.c)
target_link_libraries(planner_test_traces PUBLIC trainrt_planner test_support)

foreach(subject contracts trace)
  trainrt_test(planner_${subject} SOURCES ${subject}.c LIBRARIES planner_test_traces)
endforeach()
