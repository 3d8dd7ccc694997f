file(GLOB_RECURSE room_sources CONFIGURE_DEPENDS format/*.c schedule/*.c verify/*.c lower/*.c policies/*.c search/*.c)
add_library(trainrt_planner STATIC planner.c refusal.c solver.c update.c ${room_sources})
target_link_libraries(trainrt_planner PUBLIC trainrt_base)

# The public API is objects, so that the shared library gets all of it though nothing inside calls it.
add_library(trainrt_planner_api OBJECT plan_api.c request.c trace_builder.c)
target_compile_definitions(trainrt_planner_api PRIVATE TRAINRT_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(trainrt_planner_api PUBLIC trainrt_planner)
