add_library(trainrt_ops STATIC
  compile/autodiff.c graph/custom.c compile/custom_nodes.c slice/cuts.c compile/expand.c graph/graph.c graph/model.c graph/model_layers.c graph/op.c compile/optimizer.c slice/partition.c
  compile/program.c graph/shape.c slice/slice.c
  layers/activation.c layers/attention.c layers/elementwise.c layers/embedding.c
  layers/layout.c layers/loss.c layers/norm.c layers/pool.c layers/product.c
  layers/recurrent.c)
target_link_libraries(trainrt_ops PUBLIC trainrt_base)

add_subdirectory(kernels/ref)
if(TRAINRT_CPU)
  add_subdirectory(kernels/cpu)
endif()
