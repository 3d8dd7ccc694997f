add_library(trainrt_ops_ref STATIC
  attention.c elementwise.c embedding.c kernels.c loss.c normalisation.c optimizers.c pooling.c products.c
  tensor.c)
target_link_libraries(trainrt_ops_ref PUBLIC trainrt_base)
