add_library(trainrt_ops STATIC
  autodiff.c custom.c custom_nodes.c cuts.c expand.c graph.c model.c model_layers.c op.c optimizer.c partition.c
  program.c shape.c slice.c
  families/activation.c families/attention.c families/elementwise.c families/embedding.c
  families/layout.c families/loss.c families/norm.c families/pool.c families/product.c
  families/recurrent.c)
target_link_libraries(trainrt_ops PUBLIC trainrt_base)

add_subdirectory(ref)
if(TRAINRT_CPU)
  add_subdirectory(cpu)
endif()
