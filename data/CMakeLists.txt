find_package(Threads REQUIRED)
pkg_check_modules(DATA_CODECS REQUIRED IMPORTED_TARGET GLOBAL libjpeg libpng)
pkg_check_modules(DATA_TEXT REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc libxxhash)

find_library(LIBCSV csv REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/python/program.c)
add_library(trainrt_data STATIC ${sources})
add_subdirectory(python)
target_link_libraries(trainrt_data PUBLIC trainrt_base
  PRIVATE trainrt_python_program ${LIBCSV} Threads::Threads PkgConfig::DATA_CODECS PkgConfig::DATA_TEXT)
