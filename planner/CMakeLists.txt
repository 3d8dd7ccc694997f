pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(trainrt_planner STATIC trace.c trace_validate.c)
target_link_libraries(trainrt_planner PUBLIC trainrt_base PRIVATE PkgConfig::JANSSON)
