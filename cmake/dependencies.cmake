# Names all the missing libraries at once, with the cure. Those who come by pip see nothing else of the build.
set(missing_packages)
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing_packages pkg-config)
endif()

# Each is a name for pkg-config, and the Debian package that has it.
set(libraries zlib=zlib1g-dev jansson=libjansson-dev libxxhash=libxxhash-dev libjpeg=libjpeg-dev libpng=libpng-dev
  libpcre2-8=libpcre2-dev libutf8proc=libutf8proc-dev)
if(TRAINRT_JEMALLOC AND NOT TRAINRT_SANITIZE)
  list(APPEND libraries jemalloc=libjemalloc-dev)
endif()
foreach(library IN LISTS libraries)
  string(REPLACE "=" ";" library ${library})
  list(GET library 0 module)
  list(GET library 1 package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(PROBE_${module} QUIET ${module})
  endif()
  if(NOT PROBE_${module}_FOUND)
    list(APPEND missing_packages ${package})
  endif()
endforeach()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  list(APPEND missing_packages libdlpack-dev)
endif()
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h)
find_library(DNNL_LIBRARY dnnl)
if(TRAINRT_CPU AND NOT (DNNL_INCLUDE_DIR AND DNNL_LIBRARY))
  list(APPEND missing_packages libdnnl-dev)
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Libraries that trainrt needs are missing. On Debian or Ubuntu, run scripts/setup, or:\n"
                      "  sudo apt-get install ${missing_packages}\n"
                      "Elsewhere, install the likes of these, and name their prefix in CMAKE_PREFIX_PATH. "
                      "-DTRAINRT_CPU=OFF builds without oneDNN (libdnnl-dev), and so without the cpu device.")
endif()

# A oneDNN from a prefix such as conda's has runtimes of its own beside it, which may be newer than the system's. A
# process loads only one of each, so programs name the C++ runtime before jemalloc can ask for the system's.
cmake_path(GET DNNL_LIBRARY PARENT_PATH dnnl_folder)
if(TRAINRT_CPU AND NOT dnnl_folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  if(EXISTS ${dnnl_folder}/libstdc++.so.6)
    set(runtime_first "LINKER:--push-state,--no-as-needed,${dnnl_folder}/libstdc++.so.6,--pop-state,-rpath,${dnnl_folder}")
    add_link_options("$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${runtime_first}>")
  endif()
  if(EXISTS ${dnnl_folder}/libgomp.so)
    set(OpenMP_gomp_LIBRARY ${dnnl_folder}/libgomp.so CACHE FILEPATH "GCC's OpenMP runtime")
  endif()
endif()
