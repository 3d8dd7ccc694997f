add_library(planner_test_support STATIC exhaustive.c traces.c)
target_link_libraries(planner_test_support PUBLIC trainrt_planner test_support)

foreach(subject allocation contracts files optimum overrides packing policies tiers timeline worked_example)
  trainrt_test(planner_${subject} SOURCES ${subject}.c LIBRARIES planner_test_support)
endforeach()
target_link_libraries(test_planner_allocation PRIVATE test_allocations)
target_compile_definitions(test_planner_worked_example PRIVATE PROJECT_FOLDER="${PROJECT_SOURCE_DIR}")
