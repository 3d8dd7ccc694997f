file(GLOB sources CONFIGURE_DEPENDS *.c)
trainrt_list_definitions(families.c "const op_kernel" ref_families ops/kernels/kernel.h ${sources})
add_library(trainrt_ops_ref STATIC ${sources} families.c)
target_link_libraries(trainrt_ops_ref PUBLIC trainrt_base)
