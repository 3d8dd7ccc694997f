pkg_check_modules(JOB_XXHASH REQUIRED IMPORTED_TARGET libxxhash)
find_package(Threads REQUIRED)

# Objects, so that the shared library gets every public function.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(trainrt_job OBJECT ${sources})
target_link_libraries(trainrt_job PUBLIC trainrt_models trainrt_data trainrt_base PkgConfig::JOB_XXHASH
                                         Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(trainrt_library PRIVATE trainrt_job)
