pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(trainrt_planner STATIC
  verify/bound.c verify/check.c verify/explain.c lower/host_places.c format/json_file.c format/json_load.c schedule/overrides.c schedule/pace.c format/plan.c format/plan_file.c planner.c
  schedule/problem.c lower/realize.c refusal.c lower/requeue.c schedule/schedule.c verify/simulate.c task.c format/trace.c format/trace_file.c
  format/trace_measure.c format/trace_validate.c lower/walk.c
  lower/pack/exact.c lower/pack/greedy.c lower/pack/pack.c lower/pack/repair.c lower/pack/sections.c
  search/accounts.c search/anneal.c search/annealer.c search/estimate.c search/moves.c search/moves_gap.c
  search/moves_order.c search/order.c search/polish.c search/baselines.c search/search.c search/timeline.c
  policies/cache.c policies/capuchin.c policies/chen.c policies/dtr.c policies/echo.c policies/labels.c
  policies/modnn.c policies/on_demand.c policies/rewrite.c policies/superneurons.c policies/swapadvisor.c
  policies/table.c policies/tighten.c policies/vdnn.c policies/vdnn_plus.c)
target_link_libraries(trainrt_planner PUBLIC trainrt_base PRIVATE PkgConfig::JANSSON)
