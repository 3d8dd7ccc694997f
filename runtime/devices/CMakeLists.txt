find_package(Threads REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

add_library(trainrt_devices STATIC builtin.c checksums.c file_tensors.c io_workers.c open.c queue_threads.c
  ref/ref.c swap_file.c swap_folder.c system.c task.c tier_memory.c)
target_link_libraries(trainrt_devices PUBLIC trainrt_base trainrt_ops_ref Threads::Threads PkgConfig::XXHASH
  ${CMAKE_DL_LIBS})

if(TARGET trainrt_ops_cpu)
  target_sources(trainrt_devices PRIVATE cpu/cpu.c)
  target_compile_definitions(trainrt_devices PUBLIC TRAINRT_WITH_CPU)
  target_link_libraries(trainrt_devices PUBLIC trainrt_ops_cpu)
endif()
