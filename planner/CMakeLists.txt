pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(trainrt_planner STATIC
  bound.c check.c explain.c host_places.c json_file.c json_load.c overrides.c pace.c plan.c plan_file.c planner.c pool.c
  problem.c range_map.c ranking.c realize.c refusal.c requeue.c schedule.c simulate.c task.c trace.c trace_file.c
  trace_measure.c trace_validate.c walk.c
  pack/exact.c pack/greedy.c pack/pack.c pack/repair.c pack/sections.c
  search/accounts.c search/anneal.c search/annealer.c search/estimate.c search/moves.c search/moves_gap.c
  search/moves_order.c search/order.c search/polish.c search/rivals.c search/search.c search/timeline.c
  policies/cache.c policies/capuchin.c policies/chen.c policies/dtr.c policies/echo.c policies/labels.c
  policies/modnn.c policies/on_demand.c policies/rewrite.c policies/superneurons.c policies/swapadvisor.c
  policies/table.c policies/tighten.c policies/vdnn.c policies/vdnn_plus.c)
target_link_libraries(trainrt_planner PUBLIC trainrt_base PRIVATE PkgConfig::JANSSON)
