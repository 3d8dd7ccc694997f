add_subdirectory(ref)
if(TRAINRT_CPU)
  add_subdirectory(cpu)
endif()
