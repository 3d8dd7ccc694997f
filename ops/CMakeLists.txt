# Writes the C file `output`, with a list called `name` of everything of `type` that the sources define and that
# is not static. So records and tables of kernels are in no list that is kept by hand.
function(trainrt_list_definitions output type name header)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/list_definitions.cmake)
  add_custom_command(OUTPUT ${output} DEPENDS ${script} ${ARGN} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DTYPE=${type} -DNAME=${name} -DHEADER=${header} "-DSOURCES=${ARGN}"
      -P ${script})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS graph/*.c compile/*.c slice/*.c group/*.c layers/*.c)
trainrt_list_definitions(records.c "const op_def" op_records ops/graph/op.h ${sources})

# Objects, so that the shared library gets the public functions that nothing in it calls.
add_library(trainrt_ops_api OBJECT apply.c catalog.c define.c)
target_link_libraries(trainrt_ops_api PRIVATE trainrt_base)

add_library(trainrt_ops STATIC program.c ${sources} records.c)
target_sources(trainrt_ops INTERFACE $<TARGET_OBJECTS:trainrt_ops_api>)
target_link_libraries(trainrt_ops PUBLIC trainrt_base)

add_subdirectory(kernels/ref)
if(TRAINRT_CPU)
  add_subdirectory(kernels/cpu)
endif()
