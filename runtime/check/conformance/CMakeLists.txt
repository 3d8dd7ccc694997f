add_library(trainrt_conformance STATIC cases.c compare.c conformance.c experiment.c
  recipes_layers.c recipes_norms.c recipes_training.c)
target_link_libraries(trainrt_conformance PUBLIC trainrt_base PRIVATE trainrt_ops_ref)
