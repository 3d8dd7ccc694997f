# Mistakes that training under a budget invites, and that a falling loss would not show.
trainrt_test(pitfalls_results SOURCES results.c LIBRARIES runtime_test_support trainrt_runtime)
trainrt_test(pitfalls_plans SOURCES plans.c LIBRARIES runtime_test_support trainrt_runtime)
trainrt_test(pitfalls_refusals SOURCES refusals.c LIBRARIES runtime_test_support trainrt_runtime)
trainrt_test(pitfalls_samples SOURCES samples.c LIBRARIES test_program)

if(TRAINRT_CPU)
  trainrt_test(pitfalls_onednn SOURCES onednn.c LIBRARIES runtime_test_support trainrt_runtime)
  target_include_directories(test_pitfalls_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  trainrt_test(pitfalls_affinity SOURCES affinity.c LIBRARIES test_program)
  trainrt_test(pitfalls_growth SOURCES growth.c LIBRARIES runtime_test_support test_samples trainrt_runtime)
  # A sanitizer's own memory would swamp what this one measures.
  if(NOT TRAINRT_SANITIZE)
    trainrt_test(pitfalls_phases SOURCES phases.c LIBRARIES test_program)
  endif()
endif()
