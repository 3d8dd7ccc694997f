find_package(ZLIB REQUIRED)

add_library(trainrt_base STATIC clock.c error.c file.c growable.c memory.c size.c text.c)
target_include_directories(trainrt_base PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(trainrt_base PUBLIC m PRIVATE ZLIB::ZLIB)

if(TRAINRT_JEMALLOC AND NOT TRAINRT_SANITIZE)
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
  target_compile_definitions(trainrt_base PRIVATE TRAINRT_WITH_JEMALLOC)
  target_link_libraries(trainrt_base PRIVATE PkgConfig::JEMALLOC)
endif()
