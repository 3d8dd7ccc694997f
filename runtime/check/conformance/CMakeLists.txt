file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(trainrt_conformance STATIC ${sources})
target_link_libraries(trainrt_conformance PUBLIC trainrt_base PRIVATE trainrt_ops trainrt_ops_ref)
