find_package(ZLIB REQUIRED)
pkg_check_modules(BASE_JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(BASE_UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(trainrt_base STATIC ${sources})
target_include_directories(trainrt_base PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(trainrt_base SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(trainrt_base PUBLIC m PkgConfig::BASE_JANSSON PRIVATE ZLIB::ZLIB PkgConfig::BASE_UTF8PROC)

# Only the cpu device brings OpenMP into the process.
if(TRAINRT_CPU)
  find_package(OpenMP REQUIRED COMPONENTS C)
  target_link_libraries(trainrt_base PRIVATE OpenMP::OpenMP_C)
endif()

if(TRAINRT_JEMALLOC AND NOT TRAINRT_SANITIZE)
  pkg_check_modules(JEMALLOC REQUIRED jemalloc)
  target_compile_definitions(trainrt_base PRIVATE TRAINRT_WITH_JEMALLOC)
  target_include_directories(trainrt_base SYSTEM PRIVATE ${JEMALLOC_INCLUDE_DIRS})
  # Only programs link it; memory.c says why.
  target_link_libraries(trainrt_base INTERFACE "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${JEMALLOC_LINK_LIBRARIES}>")
endif()
